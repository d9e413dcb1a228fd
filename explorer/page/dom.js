// Builds elements. A string always becomes a text node, so nothing that a user wrote can be markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Child | Child[])[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  return fill(made, ...children);
}

/**
 * Replaces the children of `parent`.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) if (child) parent.append(child);
  return parent;
}

/** @type {(className: string, ...children: (Child | Child[])[]) => HTMLElement} */
export const div = (className, ...children) => element("div", className, ...children);

/** @type {(className: string, ...children: (Child | Child[])[]) => HTMLElement} */
export const span = (className, ...children) => element("span", className, ...children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
export function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}

/**
 * Sets properties of the style of `target`. A number is in pixels, unless it is for a variable.
 * @template {HTMLElement} Target
 * @param {Target} target
 * @param {Record<string, number | string>} properties
 */
export function styled(target, properties) {
  for (const [name, value] of Object.entries(properties)) {
    const isLength = typeof value === "number" && !name.startsWith("--");
    target.style.setProperty(name, isLength ? `${value}px` : String(value));
  }
  return target;
}

/**
 * @param {Child | Child[]} face
 * @param {string} description
 * @param {() => unknown} action
 */
export function button(face, description, action) {
  const made = element("button", "", face);
  made.title = made.ariaLabel = description;
  made.onclick = action;
  return made;
}

/**
 * @param {string} description
 * @param {(position: number) => unknown} action
 */
export function menu(description, action) {
  const made = element("select", "");
  made.title = made.ariaLabel = description;
  made.onchange = () => action(made.selectedIndex);
  return made;
}

/**
 * @param {HTMLSelectElement} select
 * @param {string[]} choices
 * @param {number} chosen
 */
export function offer(select, choices, chosen) {
  fill(
    select,
    choices.map((choice) => new Option(choice)),
  ).selectedIndex = chosen;
}

/**
 * Lets the arrow and paging keys move through a list.
 * @param {HTMLElement} list
 * @param {(distance: number) => unknown} move
 */
export function onListKeys(list, move) {
  /** @type {Record<string, number>} */
  const distances = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity };
  list.tabIndex = 0;
  list.addEventListener("keydown", (event) => {
    if (!(event.key in distances)) return;
    event.preventDefault();
    move(distances[event.key]);
  });
}

/**
 * Makes some buttons one stop for Tab, with the arrow keys moving among them.
 * @param {HTMLElement} bar
 * @param {HTMLElement[]} buttons
 */
export function toolbar(bar, buttons) {
  const stopAt = (/** @type {unknown} */ stop) => buttons.forEach((it) => (it.tabIndex = it === stop ? 0 : -1));
  stopAt(buttons[0]);
  bar.role = "toolbar";
  for (const each of buttons) each.onfocus = () => stopAt(each);
  bar.onkeydown = (event) => {
    const distance = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!distance) return;
    event.preventDefault();
    buttons.at((buttons.findIndex((it) => it === event.target) + distance) % buttons.length)?.focus();
  };
}

/** @type {(value: number, least: number, greatest: number) => number} */
export const clamp = (value, least, greatest) => Math.max(least, Math.min(greatest, value));

/** @param {number} value */
export const hex = (value) => `0x${value.toString(16)}`;

/** @param {number} value */
export const grouped = (value) => value.toLocaleString("en");

/** @type {(count: number, noun: string, plural?: string) => string} */
export const counted = (count, noun, plural = `${noun}s`) => `${grouped(count)} ${count === 1 ? noun : plural}`;
