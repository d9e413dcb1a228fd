// The pane that draws the control-flow graph of a function, from the text of its IR.

import { forms, load } from "#data";
import { button, clamp, div, fill, menu, offer, onListKeys, shape, span, styled } from "#dom";
import { layOut } from "#layers";
import { madeLine } from "#lines";
import { ROW_PIXELS } from "#rows";
import { searchFiles, selected, selectElement } from "#selection";

const [MOST_COLUMNS, PADDING, BORDERS] = [80, 26, 2];

/** The forms that have functions made of blocks. */
export const flowForms = forms.filter((form) => form.listing.chunks.some((chunk) => chunk.function !== null));

/**
 * The blocks of a function. The first has no label, so it is headed by the function's own first line.
 * @param {Line[]} lines
 * @param {string} kind
 */
function blocksOf(lines, kind) {
  /** @type {Line[][]} */
  const blocks = [];
  for (const line of lines.slice(0, -1)) {
    if (line.text.startsWith(" ")) blocks[blocks.length - 1].push(line);
    else blocks.push([line]);
  }
  const numbers = new Map(blocks.map(([label], number) => [number ? /\bb\d+/.exec(label.text)?.[0] : "b0", number]));
  const successors = blocks.map((block) => {
    // The cases of a switch are indented further than its first line.
    const terminator = block.slice(block.findLastIndex((line) => !line.text.startsWith("    ")));
    const text = terminator.map((line) => line.text).join(" ");
    const targets = kind === "machine-ir" ? (text.split(" -> ")[1] ?? "") : text;
    const names = new Set(targets.match(/(?<![\w%@$.])b\d+\b/g));
    return [...names].flatMap((name) => numbers.get(name) ?? []);
  });
  return { blocks, successors };
}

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

/** @param {string} style */
function arrowHead(style) {
  const size = { viewBox: "0 0 10 10", markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse" };
  const marker = shape("marker", { id: `head-${style}`, class: style, refX: 9, refY: 5, orient: "auto", ...size });
  return fill(marker, shape("path", { d: "M0,0 L10,5 L0,10 z" }));
}

/**
 * @param {Sheet} sheet
 * @returns {Pane}
 */
export function flowPane(sheet) {
  const canvas = div("canvas");
  const body = div("flow code", canvas);
  let [chunk, zoom, cursor] = [-1, 1, -1];
  const functionsOf = (/** @type {Sheet} */ form) => form.listing.chunks.filter((it) => it.function !== null);
  const formMenu = menu("File and form", (position) => {
    const [form, name] = [flowForms[position], sheet.listing.chunks[chunk].function];
    show(
      form,
      form.listing.chunks.findIndex((it) => it.function === name),
    );
  });
  const functionMenu = menu("Function", (position) =>
    show(sheet, sheet.listing.chunks.indexOf(functionsOf(sheet)[position])),
  );
  const setZoom = (/** @type {number} */ next) => styled(canvas, { zoom: String((zoom = clamp(next, 0.1, 2))) });

  /**
   * @param {Sheet} form
   * @param {number} number a chunk; if it is no function, the first that is
   */
  async function show(form, number) {
    const shown = form.listing.chunks[number]?.function ? form.listing.chunks[number] : functionsOf(form)[0];
    [sheet, chunk, cursor] = [form, form.listing.chunks.indexOf(shown), -1];
    formMenu.selectedIndex = flowForms.indexOf(form);
    offer(
      functionMenu,
      functionsOf(form).map((it) => String(it.function)),
      functionsOf(form).indexOf(shown),
    );
    const { blocks, successors } = blocksOf(await load(shown.blob), form.kind);
    if (shown !== sheet.listing.chunks[chunk]) return;

    const drawLine = (/** @type {Line} */ line) =>
      madeLine({ ...line, text: trimmed(line) }, { language: "ir", owner: shown.function });
    const drawn = blocks.map((block) => div("block", block.map(drawLine)));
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

  async function follow() {
    const [link, found] = [selected, await searchFiles(sheet, flowForms)];
    if (link !== selected) return;
    const isElsewhere = found?.sheet.listing.chunks[found.chunk].function && !body.querySelector(".counterpart");
    const isNamed = found && link?.function && link.function !== sheet.listing.chunks[chunk]?.function;
    if (found && (isElsewhere || isNamed) && (found.sheet !== sheet || found.chunk !== chunk)) {
      await show(found.sheet, found.chunk);
    } else if (chunk < 0) {
      await show(sheet, -1);
    }
    const lit = body.querySelector(".counterpart") ?? body.querySelector(".neighbour");
    lit?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  onListKeys(body, (distance) => {
    const rows = body.querySelectorAll(".row");
    cursor = clamp(cursor + distance, 0, rows.length - 1);
    selectElement(rows[cursor]);
    rows[cursor].scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  offer(
    formMenu,
    flowForms.map((form) => `${form.kind}: ${form.label}`),
    0,
  );
  const zooms = [
    button("−", "Zoom out", () => setZoom(zoom / 1.25)),
    button("+", "Zoom in", () => setZoom(zoom * 1.25)),
  ];
  const controls = [functionMenu, formMenu, ...zooms];
  return { title: span("", "control flow"), controls, body, follow, copy: () => flowPane(sheet) };
}
