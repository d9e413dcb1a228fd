// The views, each a row of panes, and the frame around a pane.

import { files, index, sheetOf } from "#data";
import { button, byId, div, element, fill, styled, toolbar } from "#dom";
import { flowPane } from "#flow";
import { allKinds, columns, drawGraph, outline } from "#graph";
import { memoryPane } from "#memory";
import { passesPane } from "#passes";
import { pipelinePane } from "#pipeline";
import { canStep, open, stretch } from "#recording";
import { relocationsPane } from "#relocations";
import { flowForms } from "#routines";
import { onSelect, repaint } from "#selection";
import { stepperPane } from "#stepper";
import { textPane } from "#text";

const [LEAST_PANE_PIXELS, WIDE_PIXELS] = [160, 1400];

/** @typedef {[width: number, make: () => Pane | Promise<Pane>]} Recipe */

/**
 * @typedef {object} View
 * @property {string} name
 * @property {Recipe[]} recipes for the panes that have not been made yet
 * @property {HTMLElement} row
 * @property {HTMLElement} tab
 * @property {Element} [focused]
 * @property {boolean} [isStale] whether its panes show an earlier run
 */

/** @type {(width: number, sheet: Sheet | undefined) => Recipe[]} */
const text = (width, sheet) => (sheet ? [[width, () => textPane(sheet)]] : []);

/** The views for which the run gave something to show. */
function recipes() {
  const [kinds, isLinked, hasSteps] = [allKinds(), index.executable !== null, canStep()];
  const source = (/** @type {number} */ width) => text(width, files[0]);
  const made = kinds.filter((kind) => !files.some((file) => file.kind === kind) && !/outcome|process/.test(kind));
  const usual = ["ir", "assembly"].filter((kind) => made.includes(kind));
  const stages = (usual.length > 1 ? usual : made.slice(-2)).flatMap((kind) => text(1, sheetOf(kind)));
  const [linked, graph] = [sheetOf("executable"), flowForms().find((form) => form.isLast)];
  // The steps show the instructions too, so a narrow window does without their listing.
  const isWide = innerWidth >= WIDE_PIXELS;
  /** @type {[string, Recipe[] | false | undefined][]} */
  const all = [
    ["Stages", [...source(1), ...stages]],
    ["Passes", [...source(1), [2.2, passesPane]]],
    ["Control flow", graph && [...source(1), [2, () => flowPane(graph)]]],
    ["Relocations", isLinked && [...text(1, linked), [1.3, relocationsPane]]],
    ["Memory", isLinked && [[1, memoryPane]]],
    ["Run", hasSteps && [...source(1), ...text(1.05, isWide ? linked : undefined), [isWide ? 1.35 : 1.7, stepperPane]]],
    ["Pipeline", hasSteps && [...source(1), [2.6, pipelinePane]]],
  ];
  return all.flatMap(([name, recipes]) => (recipes ? [{ name, recipes }] : []));
}

/** @type {WeakMap<Element, Pane>} */
const panes = new WeakMap();

/** @type {View[]} */
export let views = [];

/** @type {View} */
let view;

/** @type {ReturnType<typeof drawGraph>} */
let markOpen;

/** What the graph was drawn for, and the views made for. */
let [drawnOutline, viewsOutline] = ["", ""];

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

/** What the data must have for the panes in sight; see `Index.only`. */
export const needs = () => (view ? [...new Set(inSight().flatMap((pane) => pane.needs?.() ?? []))] : null);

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
  for (const frame of frames()) {
    const isMet = (/** @type {string} */ need) => index.only?.includes(need) ?? true;
    frame.ariaBusy = String(!(panes.get(frame)?.needs?.() ?? []).every(isMet));
  }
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
const widthOf = (frame) => Number(/** @type {HTMLElement} */ (frame).style.flexGrow);

/** @param {Element} frame */
function close(frame) {
  const [pane, hadFocus] = [/** @type {Pane} */ (panes.get(frame)), frame.contains(document.activeElement)];
  const kind = kindOf(pane);
  panes.delete(frame);
  frame.remove();
  // A tool has no node in the graph, so its last pane leaves a button behind.
  if (!pane.isArtifact && !inSight().some((other) => kindOf(other) === kind)) {
    const reopen = button(kind, `Reopen ${kind}`, async () => {
      reopen.onclick = null;
      const again = framed((await pane.renew()) ?? pane, widthOf(frame));
      reopen.replaceWith(again);
      focus(again);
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
  const [shown, sheet] = [frames().filter((frame) => kindIn(frame) === kind), sheetOf(kind)];
  if (shown.length || !sheet) return shown.forEach(close);
  const columnOf = columns();
  const later = frames().find((frame) => (columnOf.get(kindIn(frame)) ?? Infinity) > Number(columnOf.get(kind)));
  view.row.insertBefore(framed(textPane(sheet), 1), later ?? view.row.querySelector(".reopen"));
  followAll(null);
}

/**
 * Makes each pane of a view anew, for the present run.
 * @param {View} stale
 */
async function renewPanes(stale) {
  stale.isStale = false;
  const old = [...stale.row.children].filter((frame) => panes.has(frame));
  const renewed = await Promise.all(old.map((frame) => panes.get(frame)?.renew()));
  old.forEach((frame, number) => {
    const again = renewed[number] && framed(renewed[number], widthOf(frame));
    if (stale.focused === frame) stale.focused = again;
    frame.replaceWith(...(again ? [again] : []));
  });
}

/**
 * @param {View} next
 * @param {boolean} takesFocus
 */
export async function showView(next, takesFocus = true) {
  view = next;
  for (const { row, tab } of views) [row.hidden, tab.ariaPressed] = [row !== next.row, String(tab === next.tab)];
  const isChosen = !next.isStale;
  if (next.isStale) await renewPanes(next);
  else repaint();
  // A view's panes are made when it is first shown, and then stay as the user leaves them.
  for (const [width, make] of next.recipes.splice(0)) next.row.append(framed(await make(), width));
  if (view !== next) return;
  if (isChosen) next.row.querySelector("button.reopen")?.dispatchEvent(new Event("click"));
  const [all, { focused }] = [frames(), next];
  const first = all.find((frame) => frame === focused) ?? all.find((frame) => !panes.get(frame)?.isArtifact) ?? all[0];
  if (takesFocus) focus(first);
  await followAll(null);
}

/**
 * Loads the steps, and opens the Run view unless this one shows them already.
 * @param {boolean} isNeeded whether to open it even if the user has been there and left
 */
export async function showSteps(isNeeded, takesFocus = true) {
  const run = views.find(({ name }) => name === "Run");
  const isShown = view === run || view.name === "Pipeline";
  if (run && !isShown && (isNeeded || !stretch)) await showView(run, takesFocus);
  await open();
}

/**
 * Follows a change of the data. Views start afresh only if the run has other stages than before.
 * @param {boolean} takesFocus
 */
export function renewViews(takesFocus) {
  const [wanted, hadFocus] = [recipes(), document.hasFocus() && byId("panes").contains(document.activeElement)];
  if (drawnOutline !== (drawnOutline = outline())) markOpen = drawGraph(toggle);
  const isAlike = viewsOutline === (viewsOutline = String([allKinds(), wanted.map(({ name }) => name)]));
  if (isAlike) {
    views.forEach((each, number) => {
      if (each.recipes.length) each.recipes = wanted[number].recipes;
      each.isStale = true;
    });
  } else {
    views = wanted.map(({ name, recipes }, number) => ({
      name,
      recipes,
      row: div("view"),
      tab: button(name, `${name} (${number + 1})`, () => showView(views[number])),
    }));
    const [rows, tabs] = [views.map(({ row }) => row), views.map(({ tab }) => tab)];
    fill(byId("panes"), rows);
    toolbar(fill(byId("views"), tabs), tabs);
  }
  return showView(views.find(({ name }) => name === view?.name) ?? views[0], takesFocus || hadFocus);
}

onSelect(followAll);
