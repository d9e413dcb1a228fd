// The timeline of passes: what each changed, what it remarked, and how long it took.

import { languageOf } from "#colour";
import { describePlace, functionAt, index, load } from "#data";
import { clamp, counted, div, element, fill, menu, offer, onListKeys, span, styled } from "#dom";
import { madeLine } from "#lines";
import { COUNTERPART, linked, onSelect, relation, selected } from "#selection";

/** The most functions whose diffs are drawn at once. */
const MOST_FUNCTIONS = 20;

/** The most remarks that are listed at once. */
const MOST_REMARKS = 200;

/** The choice of no one function. */
const ALL = -1;

/** @typedef {PassRun & { branch: Branch, position: number }} Entry a run, with only what concerns the chosen function */

/** @param {number} seconds */
function duration(seconds) {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

/** @type {(changes: PassRun["changes"]) => HTMLElement} */
function tally(changes) {
  const [added, removed] = [1, 2].map((part) => changes.reduce((sum, change) => sum + change[part], 0));
  return span("tally", added > 0 && span("added", `+${added}`), removed > 0 && span("removed", `−${removed}`));
}

/** @param {Entry} entry */
const isEventful = (entry) => entry.takes !== entry.makes || entry.changes.length > 0 || entry.remarks.length > 0;

/**
 * @param {Entry} entry
 * @param {PassRun["changes"][0]} change
 */
async function drawDiff({ branch, position, makes }, change) {
  const { name, diffs } = branch.functions[change[0]];
  /** @type {DiffLine[][]} */
  const hunks = (await load(diffs))[position];
  const drawLine = (/** @type {DiffLine} */ [sign, text, place]) => {
    const where = { language: languageOf(makes), gutter: span("sign", sign), owner: name };
    const row = madeLine({ text, spans: place ? [[0, [place]]] : [] }, where);
    row.classList.remove("tinted");
    row.classList.add({ "+": "plus", "-": "minus", " ": "same" }[sign]);
    return row;
  };
  const heading = element("h4", "", name ?? "outside functions", tally([change]));
  return div(
    "diff",
    heading,
    div(
      "hunks code",
      hunks.map((hunk) => div("hunk", hunk.map(drawLine))),
    ),
  );
}

/** @param {Entry} entry */
async function drawDetail(entry) {
  const { pass, takes, makes, changes, remarks, seconds } = entry;
  const effect = takes === makes ? `changed ${counted(changes.length, "function")}` : `made ${makes}`;
  const remark = (/** @type {PassRun["remarks"][0]} */ [message, place]) =>
    linked(div("remark", place && span("faint", `${describePlace(place)} `), message), {
      places: place ? [place] : [],
    });
  const more = (/** @type {number} */ count, /** @type {string} */ noun) =>
    count > 0 && div("note", `and ${counted(count, `more ${noun}`)}; choose a function above to see its own`);
  return [
    element("h3", "", pass, span("faint", ` ${effect} · ${duration(seconds)} over all files and rounds`)),
    ...remarks.slice(0, MOST_REMARKS).map(remark),
    more(remarks.length - MOST_REMARKS, "remark"),
    ...(await Promise.all(changes.slice(0, MOST_FUNCTIONS).map((change) => drawDiff(entry, change)))),
    more(changes.length - MOST_FUNCTIONS, "function"),
    takes !== makes && div("note", `This pass makes a new form. Choose “${makes}” in the graph above to see it.`),
  ];
}

/**
 * Whether a pass added or removed a line that is a counterpart of the selection.
 * @param {Entry} entry
 */
async function touchesSelection({ branch, position, changes }) {
  const isSelected = (/** @type {DiffLine} */ [sign, , place]) =>
    sign !== " " && place && relation({ places: [place] }) === COUNTERPART;
  for (const [number] of changes.slice(0, MOST_FUNCTIONS)) {
    /** @type {DiffLine[][]} */
    const hunks = (await load(branch.functions[number].diffs))[position];
    if (hunks.some((hunk) => hunk.some(isSelected))) return true;
  }
  return false;
}

/**
 * The number in `branch` of a function from an earlier one. Joining files renumbers them, and may rename.
 * @param {Branch["functions"][0]} wanted
 * @param {Branch} branch
 */
function numberIn(branch, wanted) {
  const alike = branch.functions.filter(({ place }) => String(place) === String(wanted.place));
  const found = alike.find(({ name }) => name === wanted.name) ?? (wanted.place && alike[0]);
  return found ? branch.functions.indexOf(found) : NaN;
}

/** @returns {Pane} */
export function passesPane() {
  const inputs = index.branches.filter((branch) => branch.input !== null);
  const joined = index.branches.filter((branch) => branch.input === null);
  const [list, detail, touching] = [div("timeline"), div("detail"), span("")];
  const fileMenu = menu("File", (position) => show(inputs[position], ALL));
  const functionMenu = menu("Function", (position) => show(branch, position - 1));
  let [branch, chosen] = [inputs[0], ALL];
  /** @type {Map<HTMLElement, Entry>} */
  const entries = new Map();
  /** @type {HTMLElement | undefined} */
  let current;

  /** @param {HTMLElement} row */
  async function choose(row) {
    current?.classList.remove("current");
    (current = row).classList.add("current");
    row.scrollIntoView({ block: "nearest" });
    const drawn = await drawDetail(/** @type {Entry} */ (entries.get(row)));
    if (row === current) fill(detail, drawn).scrollTo(0, 0);
  }

  /**
   * @param {Entry} entry
   * @param {number} slowest
   */
  function drawEntry(entry, slowest) {
    const { pass, takes, makes, changes, remarks, seconds } = entry;
    const row = div(
      `pass ${takes !== makes ? "milestone" : isEventful(entry) ? "eventful" : "idle"}`,
      span("pass-name", pass),
      remarks.length > 0 && span("badge", counted(remarks.length, "remark")),
      takes === makes ? tally(changes) : span("faint", makes),
      styled(span("time", duration(seconds)), { "--share": seconds / slowest }),
    );
    row.onclick = () => choose(row);
    entries.set(row, entry);
    return row;
  }

  /**
   * @param {Branch} input
   * @param {number} number
   */
  function show(input, number) {
    const earlier = current && entries.get(current);
    [branch, chosen] = [input, number];
    fileMenu.selectedIndex = inputs.indexOf(branch);
    offer(functionMenu, ["all functions", ...branch.functions.map((it) => it.name ?? "outside functions")], chosen + 1);
    const all = [input, ...joined].flatMap((branch) => {
      const own = chosen === ALL ? ALL : numberIn(branch, input.functions[chosen]);
      return branch.runs.map((run, position) => ({
        ...run,
        branch,
        position,
        changes: run.changes.filter((change) => own === ALL || change[0] === own),
        remarks: run.remarks.filter(([, place]) => own === ALL || (place && functionAt(branch, place) === own)),
      }));
    });
    // Running the program would dwarf every other bar.
    const slowest = Math.max(...all.filter((entry) => entry.makes !== "outcome").map((entry) => entry.seconds));
    entries.clear();
    fill(list);
    for (let first = 0, end; first < all.length; first = end) {
      for (end = first; end < all.length && !isEventful(all[end]);) end += 1;
      const idle = all.slice(first, end).map((entry) => drawEntry(entry, slowest));
      const summary = element("summary", "", `${counted(idle.length, "pass", "passes")} changed nothing`);
      list.append(idle.length ? element("details", "", summary, idle) : drawEntry(all[end++], slowest));
    }
    const changing = [...entries].filter(([, entry]) => entry.changes.length > 0);
    const row = changing.find(([, entry]) => entry.pass === earlier?.pass) ?? changing[0] ?? [...entries][0];
    if (row) choose(row[0]);
    markTouching();
  }

  async function markTouching() {
    const [link, rows] = [selected, [...entries]];
    const hasPlace = !!link?.places.length;
    const marks = await Promise.all(rows.map(([, entry]) => hasPlace && touchesSelection(entry)));
    if (link !== selected || !entries.has(rows[0]?.[0])) return;
    rows.forEach(([row], number) => row.classList.toggle("touching", marks[number]));
    const count = counted(marks.filter(Boolean).length, "pass", "passes");
    fill(touching, hasPlace && span("badge", `${count} changed the selection`));
  }

  function follow() {
    const [place, name] = [selected?.places[0], selected?.function];
    const input = place && [branch, ...inputs].find((candidate) => functionAt(candidate, place) >= 0);
    if (!input) return markTouching();
    const named = name ? input.functions.findIndex((it) => it.name === name) : -1;
    const number = named < 0 ? functionAt(input, place) : named;
    const showsEverything = chosen === ALL && branch.functions.length <= MOST_FUNCTIONS;
    if (input !== branch || (number !== chosen && !showsEverything)) show(input, number);
    else markTouching();
  }

  // A pane does not follow what is selected within it.
  onSelect((source) => detail.contains(source) && markTouching());
  onListKeys(list, (distance) => {
    const rows = [...entries.keys()].filter((row) => !row.closest("details:not([open])"));
    choose(rows[clamp(rows.findIndex((row) => row === current) + distance, 0, rows.length - 1)]);
  });
  list.ariaLabel = "Passes";
  offer(
    fileMenu,
    inputs.map((input) => String(input.input)),
    0,
  );
  fileMenu.disabled = inputs.length < 2;
  show(branch, ALL);
  return {
    title: span("", "passes"),
    controls: [fileMenu, functionMenu, touching],
    body: div("passes", list, detail),
    follow,
  };
}
