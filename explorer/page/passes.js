// The timeline of passes: what each changed, what it remarked, and how long it took.

import { languageOf } from "#colour";
import { describePlace, functionAt, index, loadLines } from "#data";
import { clamp, counted, div, element, fill, menu, offer, onListKeys, span, styled } from "#dom";
import { madeLine } from "#lines";
import { ROW_PIXELS } from "#rows";
import { COUNTERPART, linked, linkOf, onSelect, relation, selected } from "#selection";

/** The most functions whose diffs are drawn at once. */
const MOST_FUNCTIONS = 20;

/** The most remarks that are listed at once. */
const MOST_REMARKS = 200;

/** How many lines of a diff are drawn together. */
const LINES_AT_ONCE = 20;

/** The choice of no one function. */
const ALL = -1;

/** @typedef {PassRun & { branch: Branch, seconds: number }} Entry a run, with only what concerns the chosen function */

/** @param {number} seconds */
function duration(seconds) {
  // A browser's clock may not have ticked at all.
  if (seconds < 1e-7) return "≈ 0";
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

/** @type {(branch: Branch, change: PassRun["changes"][0]) => Promise<Line[]>} */
const diffOf = async (branch, [number, , , start, end]) =>
  (await loadLines(branch.functions[number].diffs)).slice(start, end);

/** Draws lines only when they come near to being seen, since a diff can have thousands. */
class Drawer {
  /** @type {Map<Element, () => unknown>} */
  #waiting = new Map();
  /** @type {IntersectionObserver} */
  #observer;

  /** @param {HTMLElement} root */
  constructor(root) {
    const draw = (/** @type {IntersectionObserverEntry[]} */ entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        this.#waiting.get(target)?.();
        this.#observer.unobserve(target);
      }
    };
    this.#observer = new IntersectionObserver(draw, { root, rootMargin: "50% 0px" });
  }

  /** @type {(lines: Line[], draw: (line: Line) => HTMLElement) => HTMLElement[]} */
  groups(lines, draw) {
    return Array.from({ length: Math.ceil(lines.length / LINES_AT_ONCE) }, (_, number) => {
      const own = lines.slice(number * LINES_AT_ONCE, (number + 1) * LINES_AT_ONCE);
      const group = styled(div(""), { height: own.length * ROW_PIXELS });
      this.#waiting.set(group, () => fill(group, own.map(draw)));
      this.#observer.observe(group);
      return group;
    });
  }
}

/**
 * @param {Entry} entry
 * @param {PassRun["changes"][0]} change
 * @param {Drawer} drawer
 */
async function drawDiff({ branch, makes }, change, drawer) {
  const { name } = branch.functions[change[0]];
  /** @type {Line[][]} */
  const hunks = [];
  for (const line of await diffOf(branch, change)) {
    if (line.startsHunk) hunks.push([]);
    hunks[hunks.length - 1].push(line);
  }
  const drawLine = (/** @type {Line} */ line) => {
    const row = madeLine(line, { language: languageOf(makes), gutter: span("sign", line.sign ?? " "), owner: name });
    row.classList.remove("tinted");
    row.classList.add(line.sign ? { "+": "plus", "-": "minus" }[line.sign] : "same");
    return row;
  };
  const heading = element("h4", "", name ?? "outside functions", tally([change]));
  return div(
    "diff",
    heading,
    div(
      "hunks code",
      hunks.map((hunk) => div("hunk", drawer.groups(hunk, drawLine))),
    ),
  );
}

/**
 * @param {Entry} entry
 * @param {Drawer} drawer
 */
async function drawDetail(entry, drawer) {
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
    ...(await Promise.all(changes.slice(0, MOST_FUNCTIONS).map((change) => drawDiff(entry, change, drawer)))),
    more(changes.length - MOST_FUNCTIONS, "function"),
    takes !== makes && div("note", `This pass makes a new form. Choose “${makes}” in the graph above to see it.`),
  ];
}

/**
 * Whether a pass added or removed a line that is a counterpart of the selection.
 * @param {Entry} entry
 */
async function touchesSelection({ branch, changes }) {
  const isSelected = (/** @type {Line} */ line) => line.sign && relation(linkOf(line)) === COUNTERPART;
  for (const change of changes.slice(0, MOST_FUNCTIONS)) {
    if ((await diffOf(branch, change)).some(isSelected)) return true;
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

/**
 * @param {{ input?: string | null, name?: string | null, pass?: string }} [left] what an earlier pane had chosen
 * @returns {Pane}
 */
export function passesPane(left = {}) {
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
  const chosenPass = () => (current ? entries.get(current)?.pass : left.pass);

  /** @param {HTMLElement} row */
  async function choose(row) {
    current?.classList.remove("current");
    (current = row).classList.add("current");
    row.scrollIntoView({ block: "nearest" });
    const drawn = await drawDetail(/** @type {Entry} */ (entries.get(row)), new Drawer(detail));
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
    const earlier = chosenPass();
    [branch, chosen] = [input, number];
    fileMenu.selectedIndex = inputs.indexOf(branch);
    offer(functionMenu, ["all functions", ...branch.functions.map((it) => it.name ?? "outside functions")], chosen + 1);
    const all = [input, ...joined].flatMap((branch) => {
      const own = chosen === ALL ? ALL : numberIn(branch, input.functions[chosen]);
      return branch.runs.map((run) => ({
        ...run,
        branch,
        seconds: index.seconds[run.stage] ?? 0,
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
    const row = changing.find(([, entry]) => entry.pass === earlier) ?? changing[0] ?? [...entries][0];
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
  onSelect((source) => detail.contains(source) && markTouching(), { isOfPane: true });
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
  const input = inputs.find((it) => it.input === left.input) ?? branch;
  show(
    input,
    input.functions.findIndex((it) => it.name === left.name),
  );
  return {
    title: span("", "passes"),
    controls: [fileMenu, functionMenu, touching],
    body: div("passes", list, detail),
    follow,
    needs: () => ["passes"],
    renew: () => passesPane({ input: branch.input, name: branch.functions[chosen]?.name, pass: chosenPass() }),
  };
}
