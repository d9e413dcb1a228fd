// The pane that lists relocations, and follows one from its placeholder to the patched result.

import { drawBits } from "#bits";
import { index, load } from "#data";
import { clamp, counted, div, element, fill, hex, onListKeys, span } from "#dom";
import { Rows } from "#rows";
import { COUNTERPART, linked, NEIGHBOUR, relation, select } from "#selection";

/** @type {(relocation: Relocation) => Link} */
const linkOf = ({ place, address }) => ({ places: place ? [place] : [], address });

/** @type {(name: string, ...children: import("#dom").Child[]) => HTMLElement[]} */
const stage = (name, ...children) => [element("dt", "", name), element("dd", "", ...children)];

/** @param {Relocation} relocation */
async function drawDetail({ address, type, symbol, value, before, after, working }) {
  const placeholders = before.split(" ");
  /** @param {string} words */
  const drawWords = (words) =>
    Promise.all(
      words.split(" ").map(async (word, number) => {
        // Only code has origins or arithmetic; a pointer in data may look like an instruction by chance.
        const fields = !/_(32|64|ADD\d|SUB\d|SET\d)/.test(type) && (await drawBits(word, placeholders[number]));
        return div("word", span("bits", word), fields);
      }),
    );
  return [
    element("h3", "", type, span("faint", ` at ${hex(address)}`)),
    element(
      "dl",
      "working code",
      stage("placeholder", ...(await drawWords(before))),
      stage("symbol", span("label", symbol), " is at ", span("number", hex(value))),
      ...working.map(([name, text]) => stage(name, text)),
      stage("patched", ...(await drawWords(after))),
    ),
  ];
}

/** @returns {Promise<Relocation[]>} */
async function loadAll() {
  /** @type {[(Place | null)[], Record<string, unknown[]>]} */
  const [places, columns] = await load(index.relocations);
  const fieldsOf = (/** @type {number} */ row) => Object.entries(columns).map(([key, column]) => [key, column[row]]);
  return places.map((place, row) => /** @type {Relocation} */ ({ ...Object.fromEntries(fieldsOf(row)), place }));
}

/**
 * @param {number} current the one to show first
 * @returns {Promise<Pane>}
 */
export async function relocationsPane(current = 0) {
  const [all, detail] = [await loadAll(), div("detail")];
  const rows = new Rows((number) => {
    const { address, type, symbol, before, after } = all[number];
    const cells = [span("faint", hex(address)), span("directive", type), span("label", symbol)];
    const row = div(
      `row relocation ${number === current ? "current" : ""}`,
      cells,
      span("bits", `${before} → ${after}`),
    );
    row.addEventListener("click", () => choose(number));
    return linked(row, linkOf(all[number]));
  });

  /** @param {number} number */
  async function choose(number) {
    if (!all.length) return;
    current = number;
    const drawn = await drawDetail(all[number]);
    if (number !== current) return;
    fill(detail, drawn);
    rows.forget();
    rows.reveal(number);
  }

  function follow() {
    const closeness = all.map((relocation) => relation(linkOf(relocation)));
    const best = [COUNTERPART, NEIGHBOUR].find((strength) => closeness.includes(strength));
    if (best && closeness[current] !== best) choose(closeness.indexOf(best));
  }

  onListKeys(rows.element, (distance) => {
    choose(clamp(current + distance, 0, all.length - 1));
    if (all.length) select(linkOf(all[current]), rows.element);
  });
  rows.element.ariaLabel = "Relocations";
  rows.reset(all.length);
  choose(Math.min(current, all.length - 1));
  const controls = [span("faint", `${counted(all.length, "place")} in the program's own files`)];
  return {
    title: span("", "relocations"),
    controls,
    body: div("relocations", rows.element, detail),
    follow,
    needs: () => ["relocations"],
    renew: () => relocationsPane(current),
  };
}
