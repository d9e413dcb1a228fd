// Starts the page, and handles what belongs to no pane: the theme, the list of functions and the keys.

import { index } from "#data";
import { byId, offer } from "#dom";
import { inspect } from "#inspector";
import { followAll, showView, views } from "#navigation";
import { moveByLine, moveTo, moveToSelection, position, steps } from "#recording";
import { onSelect, select } from "#selection";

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

/** @type {Record<string, () => unknown>} */
const keys = {
  ...Object.fromEntries(views.map((view, number) => [number + 1, () => showView(view)])),
  ",": () => steps.length && moveTo(position - 1),
  ".": () => steps.length && moveTo(position + 1),
  "<": () => steps.length && moveByLine(-1),
  ">": () => steps.length && moveByLine(1),
  "?": () => byId("keys").togglePopover(),
  escape: () => (byId("keys").matches(":popover-open") ? byId("keys").hidePopover() : select(null, null)),
  f: () => functionMenu.focus(),
  n: () => followAll(null, true),
  r: moveToSelection,
  t: toggleTheme,
};
document.onkeydown = (event) => {
  const action = keys[event.key.toLowerCase()];
  // In a menu, letters choose an item.
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLSelectElement) return;
  event.preventDefault();
  action();
};

byId("theme").onclick = toggleTheme;
onSelect(inspect);
inspect();
await showView(views[0]);
