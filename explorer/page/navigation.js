// The views, each a row of panes, and the frame around a pane.

import { files, index, sheetOf } from "#data";
import { button, byId, div, element, fill, styled, toolbar } from "#dom";
import { flowPane } from "#flow";
import { columnOf, drawGraph, kinds } from "#graph";
import { memoryPane } from "#memory";
import { passesPane } from "#passes";
import { pipelinePane } from "#pipeline";
import { relocationsPane } from "#relocations";
import { flowForms } from "#routines";
import { onSelect, repaint } from "#selection";
import { stepperPane } from "#stepper";
import { textPane } from "#text";

const [LEAST_PANE_PIXELS, WIDE_PIXELS] = [160, 1400];

/** @typedef {[width: number, make: () => Pane | Promise<Pane>]} Recipe */
/** @typedef {{ name: string, recipes: Recipe[], row: HTMLElement, tab: HTMLElement, focused?: Element }} View */

/** @type {(width: number, sheet: Sheet | undefined) => Recipe[]} */
const text = (width, sheet) => (sheet ? [[width, () => textPane(sheet)]] : []);

/** The views for which the run gave something to show. */
function recipes() {
  const { relocations, executable, steps } = index;
  const source = (/** @type {number} */ width) => text(width, files[0]);
  const made = kinds.filter((kind) => !files.some((file) => file.kind === kind) && !/outcome|process/.test(kind));
  const usual = ["ir", "assembly"].filter((kind) => made.includes(kind));
  const stages = (usual.length > 1 ? usual : made.slice(-2)).flatMap((kind) => text(1, sheetOf(kind)));
  const [linked, graph] = [sheetOf("executable"), flowForms.find((form) => form.isLast)];
  // The steps show the instructions too, so a narrow window does without their listing.
  const isWide = innerWidth >= WIDE_PIXELS;
  /** @type {[string, Recipe[] | false | undefined][]} */
  const all = [
    ["Stages", [...source(1), ...stages]],
    ["Passes", [...source(1), [2.2, passesPane]]],
    ["Control flow", graph && [...source(1), [2, () => flowPane(graph)]]],
    ["Relocations", relocations !== null && [...text(1, linked), [1.3, () => relocationsPane(relocations)]]],
    ["Memory", executable !== null && [[1, () => memoryPane(executable)]]],
    [
      "Run",
      steps !== null && [...source(1), ...text(1.05, isWide ? linked : undefined), [isWide ? 1.35 : 1.7, stepperPane]],
    ],
    ["Pipeline", steps !== null && [...source(1), [2.6, pipelinePane]]],
  ];
  return all.flatMap(([name, recipes]) => (recipes ? [{ name, recipes }] : []));
}

/** @type {Map<Element, Pane>} */
const panes = new Map();

/** @type {View[]} */
export const views = recipes().map(({ name, recipes }, number) => ({
  name,
  recipes,
  row: div("view"),
  tab: button(name, `${name} (${number + 1})`, () => showView(views[number])),
}));

let view = views[0];

const markOpen = drawGraph(toggle);

/** The frames in sight, from the left. */
const frames = () => [...view.row.children].filter((frame) => panes.has(frame));

const inSight = () => frames().flatMap((frame) => panes.get(frame) ?? []);

/** @param {Element | undefined} frame */
function focus(frame) {
  const body = frame && panes.get(frame)?.body;
  const list = body?.tabIndex === 0 ? body : body?.querySelector("[tabindex]");
  (list instanceof HTMLElement ? list : view.tab).focus();
}

/**
 * Gives the keyboard to the next pane, or the one before.
 * @param {1 | -1} direction
 */
export function focusNext(direction) {
  const all = frames();
  const from = all.findIndex((frame) => frame.contains(document.activeElement));
  focus(all.at(from < 0 ? Math.min(direction, 0) : (from + direction) % all.length));
}

const kindOf = (/** @type {Pane} */ pane) => pane.title.textContent ?? "";

/**
 * Makes the panes follow the selection.
 * @param {Element | null} source
 * @param {boolean} [isNext]
 */
export async function followAll(source, isNext) {
  await Promise.all(
    inSight()
      .filter((pane) => !pane.body.contains(source))
      .map((pane) => pane.follow?.(isNext)),
  );
  markOpen(inSight().map(kindOf));
}

/**
 * The edge between a pane and the one on its left, which can be dragged.
 * @param {HTMLElement} frame
 */
function splitter(frame) {
  const edge = div("splitter");
  edge.onpointerdown = (event) => {
    event.preventDefault();
    edge.setPointerCapture(event.pointerId);
  };
  edge.onpointermove = (event) => {
    const left = frame.previousElementSibling;
    if (!edge.hasPointerCapture(event.pointerId) || !(left instanceof HTMLElement)) return;
    const widths = [event.x - left.getBoundingClientRect().left, frame.getBoundingClientRect().right - event.x];
    const perPixel = (Number(left.style.flexGrow) + Number(frame.style.flexGrow)) / (widths[0] + widths[1]);
    if (Math.min(...widths) < LEAST_PANE_PIXELS) return;
    [left, frame].forEach((side, number) => styled(side, { "flex-grow": String(widths[number] * perPixel) }));
  };
  return edge;
}

/** @param {Element} frame */
function close(frame) {
  const [pane, hadFocus] = [/** @type {Pane} */ (panes.get(frame)), frame.contains(document.activeElement)];
  const kind = kindOf(pane);
  panes.delete(frame);
  frame.remove();
  // A tool has no node in the graph, so its last pane leaves a button behind.
  if (!pane.isArtifact && !inSight().some((other) => kindOf(other) === kind)) {
    const reopen = button(kind, `Reopen ${kind}`, () => {
      panes.set(frame, pane);
      reopen.replaceWith(frame);
      focus(frame);
      followAll(null);
    });
    reopen.className = "reopen";
    view.row.append(reopen);
  }
  if (hadFocus) focus(frames().at(-1));
  markOpen(inSight().map(kindOf));
}

/**
 * @param {Pane} pane
 * @param {number} width its share of the row
 */
function framed(pane, width) {
  const frame = styled(element("section", "pane"), { "flex-grow": String(width) });
  const { copy } = pane;
  const second =
    copy &&
    button("◫", "Open a second pane like this", () => {
      frame.after(framed(copy(), width));
      followAll(null);
    });
  const buttons = div(
    "buttons",
    second,
    button("×", "Close this pane", () => close(frame)),
  );
  panes.set(frame, pane);
  frame.addEventListener("focusin", () => (view.focused = frame));
  return fill(frame, splitter(frame), div("bar", element("h2", "", pane.title), pane.controls, buttons), pane.body);
}

/** @param {string} kind */
function toggle(kind) {
  const kindIn = (/** @type {Element} */ frame) => kindOf(/** @type {Pane} */ (panes.get(frame)));
  const [open, sheet] = [frames().filter((frame) => kindIn(frame) === kind), sheetOf(kind)];
  if (open.length || !sheet) return open.forEach(close);
  const later = frames().find((frame) => (columnOf.get(kindIn(frame)) ?? Infinity) > Number(columnOf.get(kind)));
  view.row.insertBefore(framed(textPane(sheet), 1), later ?? view.row.querySelector(".reopen"));
  followAll(null);
}

/** @param {View} next */
export async function showView(next) {
  view = next;
  for (const { row, tab } of views) [row.hidden, tab.ariaPressed] = [row !== next.row, String(tab === next.tab)];
  repaint();
  // A view's panes are made when it is first shown, and then stay as the user leaves them.
  for (const [width, make] of next.recipes.splice(0)) next.row.append(framed(await make(), width));
  if (view !== next) return;
  next.row.querySelector("button.reopen")?.dispatchEvent(new Event("click"));
  const [all, { focused }] = [frames(), next];
  focus(all.find((frame) => frame === focused) ?? all.find((frame) => !panes.get(frame)?.isArtifact) ?? all[0]);
  await followAll(null);
}

/** Opens the Run view, unless this one shows the steps already. */
export async function showSteps() {
  const run = views.find(({ name }) => name === "Run");
  if (run && view !== run && view.name !== "Pipeline") await showView(run);
}

fill(
  byId("views"),
  views.map(({ tab }) => tab),
);
fill(
  byId("panes"),
  views.map(({ row }) => row),
);
toolbar(
  byId("views"),
  views.map(({ tab }) => tab),
);
onSelect(followAll);
