// Starts the page, and handles what belongs to no pane: the theme, the list of functions and the keys.

import { index } from "#data";
import { byId, offer } from "#dom";
import { announce, inspect } from "#inspector";
import { focusNext, followAll, showSteps, showView, views } from "#navigation";
import { moveByLine, moveTo, open, position, runTo, steps } from "#recording";
import { onSelect, select, selected } from "#selection";

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

const functions = index.branches
  .flatMap((branch) => branch.functions)
  .flatMap(({ name, place }) => (name && place ? [{ name, place }] : []))
  .sort((first, second) => first.name.localeCompare(second.name));
const functionMenu = /** @type {HTMLSelectElement} */ (byId("functions"));
offer(functionMenu, ["Go to function…", ...functions.map(({ name }) => name)], 0);
functionMenu.hidden = !functions.length;
functionMenu.onchange = () => {
  const chosen = functions[functionMenu.selectedIndex - 1];
  if (chosen) select({ places: [chosen.place], width: Infinity, function: chosen.name }, null);
};
functionMenu.onblur = () => (functionMenu.selectedIndex = 0);

/**
 * Does something with the recording, which is loaded and shown first if it has never been.
 * @param {(link: Link | null) => unknown} action is given what was selected before that
 */
const withSteps = (action) => async () => {
  const link = selected;
  if (index.steps === null) return announce("This run has no recorded steps.");
  if (!steps.length || action === runTo) await Promise.all([open(), showSteps()]);
  action(link);
};

/** @type {Record<string, (event: KeyboardEvent) => unknown>} */
const keys = {
  ...Object.fromEntries(views.map((view, number) => [number + 1, () => showView(view)])),
  ",": withSteps(() => moveTo(position - 1)),
  ".": withSteps(() => moveTo(position + 1)),
  "<": withSteps(() => moveByLine(-1)),
  ">": withSteps(() => moveByLine(1)),
  "?": () => byId("keys").togglePopover(),
  escape: () => (byId("keys").matches(":popover-open") ? byId("keys").hidePopover() : select(null, null)),
  f: () => functionMenu.focus(),
  n: () => followAll(null, true),
  p: (event) => focusNext(event.shiftKey ? -1 : 1),
  r: withSteps(runTo),
  t: toggleTheme,
};
document.onkeydown = (event) => {
  const action = keys[event.key.toLowerCase()];
  // In a menu, letters choose an item.
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLSelectElement) return;
  event.preventDefault();
  action(event);
};

byId("theme").onclick = toggleTheme;
onSelect(inspect);
inspect();
await showView(views[0]);
