// What is selected, and what lights up because of it.
//
// Everything that a stage makes knows its place in the source. Two things are counterparts if they
// have the same place, and neighbours if they are only on the same line.

import { files, loadLines } from "#data";

export const [UNRELATED, NEIGHBOUR, COUNTERPART] = [0, 1, 2];

/** How far `searchBelow` looks. */
const NEAR_ROWS = 8;

/** @type {Link | null} */
export let selected = null;

/** @type {WeakMap<Element, Link>} */
const links = new WeakMap();

/** @type {{ listener: (source: Element | null) => void, isOfPane: boolean }[]} */
let listeners = [];

/** @param {(source: Element | null) => void} listener */
export const onSelect = (listener, { isOfPane = false } = {}) => listeners.push({ listener, isOfPane });

/**
 * Follows a change of the data, for which all panes are made anew.
 * @param {boolean} isSameProgram
 */
export function forgetPanes(isSameProgram) {
  listeners = listeners.filter(({ isOfPane }) => !isOfPane);
  // Only the inputs are sure to keep their numbers.
  if (!isSameProgram || !selected?.places.every(([file]) => files[file]?.branch)) selected = null;
}

/**
 * @param {Link | null} link
 * @param {Element | null} source where the user did it; that pane does not scroll
 */
export function select(link, source) {
  selected = link;
  repaint();
  for (const { listener } of listeners) listener(source);
}

/** @param {Link} link */
export function relation(link) {
  if (!selected) return UNRELATED;
  const areInstructions = link.address !== undefined && selected.address !== undefined;
  if (areInstructions && link.address === selected.address) return COUNTERPART;
  let best = UNRELATED;
  // A token's place in a macro's definition lights up that definition, but not the macro's other uses.
  for (const [file, row, column] of link.isSource ? selected.places : selected.places.slice(0, 1)) {
    for (const own of link.places) {
      if (own[0] !== file || own[1] !== row) continue;
      const overlaps = own[2] < column + (selected.width ?? 1) && column < own[2] + (link.width ?? 1);
      best = Math.max(best, overlaps && !areInstructions ? COUNTERPART : NEIGHBOUR);
    }
  }
  return best;
}

/** Lights up what is related to the selection, by default in the view that is shown. */
export function repaint(parent = document.querySelector(".view:not([hidden])")) {
  parent?.querySelectorAll(".link").forEach(paint);
}

/** @param {Element} target */
function paint(target) {
  let strength = relation(/** @type {Link} */ (links.get(target)));
  // A selected line is lit as a whole, and a selected token within its line.
  const isWhole = selected?.width === Infinity;
  if (target.classList.contains("part") && (isWhole || strength === NEIGHBOUR)) strength = UNRELATED;
  if (target.classList.contains("parted") && !isWhole) strength = Math.min(strength, NEIGHBOUR);
  target.classList.toggle("neighbour", strength === NEIGHBOUR);
  target.classList.toggle("counterpart", strength === COUNTERPART);
}

/** @type {(target: Element, source?: Element) => void} */
export const selectElement = (target, source = target) => select(links.get(target) ?? null, source);

/**
 * Makes `target` selectable, and lights it up.
 * @param {HTMLElement} target
 * @param {Link} link
 */
export function linked(target, link) {
  links.set(target, link);
  target.classList.add("link");
  target.onclick = (event) => {
    if (event.target instanceof Element && event.target.closest(".link") === target) selectElement(target);
  };
  paint(target);
  return target;
}

/** @type {(line: Line) => Link} */
export const linkOf = (line) => ({ places: line.spans?.flatMap((span) => span[1]) ?? [], address: line.address, line });

/**
 * Whether a chunk may hold something related to the selection. It need not be loaded to tell.
 * @param {Chunk} chunk
 */
function mayRelate({ reach, addresses }) {
  const [address, place] = [selected?.address, selected?.places[0]];
  if (address !== undefined && addresses && addresses[0] <= address && address <= addresses[1]) return true;
  return !!place && reach.some(([file, first, last]) => file === place[0] && first <= place[1] && place[1] <= last);
}

/**
 * The first row of a form that is closest to the selection, among those that `isWanted`.
 * @param {Sheet} sheet
 * @param {(row: number) => boolean} isWanted
 */
export async function search(sheet, isWanted = () => true) {
  const { chunks } = sheet.listing;
  const isNamed = (/** @type {number} */ number) => Number(chunks[number].function === (selected?.function ?? ""));
  const candidates = [...chunks.keys()].filter((number) => mayRelate(chunks[number]));
  let best = { sheet, chunk: -1, row: -1, strength: UNRELATED };
  for (const chunk of candidates.sort((first, second) => isNamed(second) - isNamed(first))) {
    const lines = await loadLines(chunks[chunk].stored);
    for (const [offset, line] of lines.entries()) {
      const [row, strength] = [sheet.starts[chunk] + offset, relation(linkOf(line))];
      if (strength > best.strength && isWanted(row)) best = { sheet, chunk, row, strength };
      if (best.strength === COUNTERPART) return best;
    }
  }
  return best.strength === UNRELATED ? null : best;
}

/**
 * The first row of a form that comes from one of the lines just after the selected one. The line that opens a
 * function may have no code of its own.
 * @param {Sheet} sheet
 */
export async function searchBelow(sheet) {
  const [file, row] = selected?.places[0] ?? [-1, 0];
  /** @type {(ownFile: number, first: number, last?: number) => boolean} */
  const isBelow = (ownFile, first, last = first) => ownFile === file && last > row && first <= row + NEAR_ROWS;
  for (const [chunk, { reach, stored }] of sheet.listing.chunks.entries()) {
    const lines = reach.some((stretch) => isBelow(...stretch)) ? await loadLines(stored) : [];
    const offset = lines.findIndex((line) => linkOf(line).places.some((place) => isBelow(place[0], place[1])));
    if (offset >= 0) return { sheet, row: sheet.starts[chunk] + offset };
  }
  return null;
}

/**
 * As `search`, but goes on to the like forms of the other input files.
 * @param {Sheet} sheet
 * @param {Sheet[]} family
 */
export async function searchFiles(sheet, family) {
  const isAlike = (/** @type {Sheet} */ other) => other.kind === sheet.kind && other.isLast === sheet.isLast;
  for (const candidate of [sheet, ...family.filter((other) => other.branch !== sheet.branch && isAlike(other))]) {
    const found = await search(candidate);
    if (found) return found;
  }
  return null;
}
