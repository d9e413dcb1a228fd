// The pane that draws the control-flow graph of a function, from the text of its IR or assembly.

import { languageOf } from "#colour";
import { needsOf, successorOf } from "#data";
import { button, clamp, div, fill, menu, offer, onListKeys, shape, span, styled } from "#dom";
import { layOut } from "#layers";
import { madeLine } from "#lines";
import { flowForms, routinesOf } from "#routines";
import { ROW_PIXELS } from "#rows";
import { searchFiles, selected, selectElement } from "#selection";

const [MOST_COLUMNS, PADDING, BORDERS] = [80, 26, 2];

/** @param {Line} line */
const trimmed = (line) => line.text.replace(/^ {2}| \{$/, "");

/**
 * The size of each block in pixels. It is worked out, so that the browser need lay out only the blocks in sight.
 * @param {Line[][]} blocks
 * @param {HTMLElement} parent
 */
function sizesOf(blocks, parent) {
  const sample = parent.appendChild(span("", "0".repeat(MOST_COLUMNS)));
  const letter = sample.offsetWidth / MOST_COLUMNS;
  sample.remove();
  return blocks.map((block) => {
    const columns = block.reduce((most, line) => Math.max(most, trimmed(line).length), 0);
    return { width: Math.min(columns, MOST_COLUMNS) * letter + PADDING, height: block.length * ROW_PIXELS + BORDERS };
  });
}

/** @param {Sheet} form */
const isOfSelection = (form) => form.isLast && form.branch?.source === selected?.places[0]?.[0];

/** @param {string} style */
function arrowHead(style) {
  const size = { viewBox: "0 0 10 10", markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse" };
  const marker = shape("marker", { id: `head-${style}`, class: style, refX: 9, refY: 5, orient: "auto", ...size });
  return fill(marker, shape("path", { d: "M0,0 L10,5 L0,10 z" }));
}

/**
 * @param {Sheet} sheet
 * @param {string} [name] the function to show first
 * @returns {Pane}
 */
export function flowPane(sheet, name) {
  const family = flowForms();
  const canvas = div("canvas");
  const body = div("flow code", canvas);
  let [zoom, cursor] = [1, -1];
  /** @type {import("#routines").Routine | undefined} */
  let routine;
  const formMenu = menu("File and form", (position) => show(family[position], (it) => it.name === routine?.name));
  const functionMenu = menu("Function", (position) => show(sheet, (_, number) => number === position));
  const setZoom = (/** @type {number} */ next) => styled(canvas, { zoom: String((zoom = clamp(next, 0.1, 2))) });

  /**
   * @param {Sheet} form
   * @param {(routine: import("#routines").Routine, number: number) => boolean} isWanted if none is, the first is shown
   */
  async function show(form, isWanted) {
    const all = await routinesOf(form);
    const shown = all.find(isWanted) ?? all.at(0);
    [sheet, routine, cursor] = [form, shown, -1];
    formMenu.selectedIndex = family.indexOf(form);
    offer(
      functionMenu,
      all.map((it) => it.name),
      all.findIndex((it) => it === shown),
    );
    if (!shown)
      return void fill(styled(canvas, { width: "auto", height: "auto" }), div("note", "There is no code here."));
    const { blocks, successors } = await shown.graph();
    if (shown !== routine) return;

    const where = { language: languageOf(form.kind), owner: shown.name };
    const drawLine = (/** @type {Line} */ line) => madeLine({ ...line, text: trimmed(line) }, where);
    const drawn = blocks.map((block) =>
      div(block[0].text.startsWith(" ") ? "block" : "block headed", block.map(drawLine)),
    );
    const sizes = sizesOf(blocks, body);
    const { boxes, paths, width, height } = layOut(sizes, successors);
    boxes.forEach((box, block) => styled(drawn[block], { left: box.x - box.width / 2, top: box.y, ...sizes[block] }));
    const edges = paths.map(({ path, from, choice }) => {
      const isBranch = successors[from].length === 2 && !blocks[from].at(-1)?.text.startsWith("    ");
      const style = isBranch ? ["taken", "not-taken"][choice] : "plain";
      return shape("path", { d: path, class: `edge ${style}`, "marker-end": `url(#head-${style})` });
    });
    fill(canvas, fill(shape("svg", { width, height }), ["taken", "not-taken", "plain"].map(arrowHead), edges), drawn);
    styled(canvas, { width, height });
    // Smaller text than this cannot be read, so a larger graph scrolls.
    setZoom(clamp(Math.min(body.clientWidth / width, body.clientHeight / height), 0.75, 1));
    drawn[0].scrollIntoView({ block: "end", inline: "center" });
  }

  /** The form and row of what is selected. */
  async function find() {
    const [file, row = -1] = selected?.places[0] ?? [];
    const source = family.find((form) => form.file === file);
    if (source) return { sheet: source, row };
    return (await searchFiles(sheet, family)) ?? searchFiles(family.find(isOfSelection) ?? sheet, []);
  }

  async function follow() {
    const [link, found] = [selected, await find()];
    const holder = found && (await routinesOf(found.sheet)).find((it) => it.holds(found.row));
    if (link !== selected) return;
    const isWanted = !body.querySelector(".counterpart") || (link?.function && link.function !== routine?.name);
    if (found && holder && holder !== routine && isWanted) await show(found.sheet, (it) => it === holder);
    else if (!routine) await show(sheet, (it) => it.name === name);
    const lit = body.querySelector(".counterpart") ?? body.querySelector(".neighbour");
    lit?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  onListKeys(body, (distance) => {
    const rows = body.querySelectorAll(".row");
    cursor = clamp(cursor + distance, 0, rows.length - 1);
    if (!rows.length) return;
    selectElement(rows[cursor]);
    rows[cursor].scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  offer(
    formMenu,
    family.map((form) => `${form.kind}: ${form.label}`),
    0,
  );
  const zooms = [
    button("−", "Zoom out", () => setZoom(zoom / 1.25)),
    button("+", "Zoom in", () => setZoom(zoom * 1.25)),
  ];
  const controls = [functionMenu, formMenu, ...zooms];
  return {
    title: span("", "control flow"),
    controls,
    body,
    follow,
    needs: () => needsOf(sheet),
    copy: () => flowPane(sheet),
    renew: () => flowPane(successorOf(sheet) ?? flowForms()[0], routine?.name ?? name),
  };
}
