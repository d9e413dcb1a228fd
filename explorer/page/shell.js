// What belongs to no pane: taking in the data of a run, the theme, the list of functions and the keys.

import { index, open } from "#data";
import { byId, offer } from "#dom";
import { announce, inspect } from "#inspector";
import { focusNext, followAll, renewViews, showSteps, showView, views } from "#navigation";
import { canStep, renewRecording } from "#recording";
import { forgetPanes, onSelect, select, selected } from "#selection";
import { moveBy, runTo, stepBack, stepInto, stepOut, stepOver } from "#stepping";

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function offerFunctions() {
  const functions = index.branches
    .flatMap((branch) => branch.functions)
    .flatMap(({ name, place }) => (name && place ? [{ name, place }] : []))
    .sort((first, second) => first.name.localeCompare(second.name));
  const menu = /** @type {HTMLSelectElement} */ (byId("functions"));
  offer(menu, ["Go to function…", ...functions.map(({ name }) => name)], 0);
  menu.hidden = !functions.length;
  menu.onchange = () => {
    const chosen = functions[menu.selectedIndex - 1];
    if (chosen) select({ places: [chosen.place], width: Infinity, function: chosen.name }, null);
  };
  menu.onblur = () => (menu.selectedIndex = 0);
}

/**
 * Shows a run, in the place of any earlier one. Views and panes stay as the user has left them.
 * @param {Payload} payload
 * @param {{ takesFocus?: boolean, isSameProgram?: boolean }} how
 */
export async function show(payload, { takesFocus = false, isSameProgram = false }) {
  await open(payload);
  forgetPanes(isSameProgram);
  renewRecording(isSameProgram);
  offerFunctions();
  await Promise.all([renewViews(takesFocus), inspect()]);
}

/**
 * Does something with the steps, which are shown first.
 * @param {(link: Link | null) => unknown} action is given what was selected before that
 */
const withSteps = (action) => async () => {
  const link = selected;
  if (!canStep()) return announce("This run has no recorded steps.");
  await showSteps(action === runTo);
  action(link);
};

/** @type {Record<string, (event: KeyboardEvent) => unknown>} */
const keys = {
  ",": withSteps(() => moveBy(-1)),
  ".": withSteps(() => moveBy(1)),
  "<": withSteps(stepBack),
  ">": withSteps(() => stepInto()),
  "?": () => byId("keys").togglePopover(),
  escape: () => (byId("keys").matches(":popover-open") ? byId("keys").hidePopover() : select(null, null)),
  f: () => byId("functions").focus(),
  n: () => followAll(null, true),
  o: withSteps(() => stepOver()),
  p: (event) => focusNext(event.shiftKey ? -1 : 1),
  r: withSteps(runTo),
  t: toggleTheme,
  u: withSteps(() => stepOut()),
};
document.onkeydown = (event) => {
  const view = views[Number(event.key) - 1];
  const action = view ? () => showView(view) : keys[event.key.toLowerCase()];
  // In a menu, letters choose an item.
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLSelectElement) return;
  if (!views.length) return;
  event.preventDefault();
  action(event);
};

byId("theme").onclick = toggleTheme;
onSelect(inspect);
