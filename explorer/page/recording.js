// The recorded start of the run, and the position in it.
//
// The state at any position is found by playing the steps from the first. That takes milliseconds,
// and makes going backwards no different from going forwards.

import { describePlace, index, load } from "#data";
import { button, clamp, counted, element, grouped, span } from "#dom";
import { announce } from "#inspector";
import { onSelect, select, selected } from "#selection";

/**
 * @typedef {object} Frame
 * @property {string} name what was called
 * @property {string | null} [symbol] where it is now: after a tail call or a label, that differs
 * @property {number} top the stack pointer before the call
 * @property {number} since the number of the step that made it
 * @property {Step | null} call
 */

/** @typedef {{ size: number, value: string, step: number }} Slot what a step stored */

/** @type {Step[]} */
export let steps = [];

/** How many steps have run. */
export let position = 0;

/**
 * For each step, the number of the step that called its function. It tells the calls of a recursion apart.
 * @type {number[]}
 */
let activations = [];

/** Whether the recording goes on to the end of the run. */
export const isWholeRun = () => steps.length >= (index.outcome.instructions ?? 0);

/**
 * The instruction that runs after this many steps; after all of them, the one that failed.
 * @type {(number: number) => Instruction | undefined}
 */
export const instructionAt = (number) =>
  number === steps.length && isWholeRun() ? (index.unfinished ?? undefined) : steps[number];

/** Loads the steps, and starts at the first that is the program's own. */
export async function open() {
  if (steps.length || index.steps === null) return;
  const loaded = await load(index.steps);
  // Two panes, or two keys, may have asked at once.
  if (steps.length) return;
  steps = loaded;
  const calls = [-1];
  activations = steps.map(({ flow }, number) => {
    const own = calls[calls.length - 1];
    if (flow === "call") calls.push(number);
    if (flow === "return" && calls.length > 1) calls.pop();
    return own;
  });
  moveTo(
    Math.max(
      0,
      steps.findIndex((step) => step.place),
    ),
  );
}

/** The registers, stores and calls after the steps that have run. */
export function state() {
  const zeroed = Object.keys(steps[0].registers).map((name) => [name, "0x0"]);
  /** @type {Record<string, string>} */
  const registers = { ...(index.outcome.first_registers ?? Object.fromEntries(zeroed)) };
  const pointerName = Object.keys(registers).find((name) => /^%?[er]?sp$/.test(name)) ?? "";
  const pointer = () => Number(registers[pointerName] ?? 0);
  /** @type {Map<number, Slot>} */
  const slots = new Map();
  /** @type {Frame[]} */
  const frames = [{ name: steps[0].function ?? "start", top: pointer(), since: 0, call: null }];
  /** @type {string[]} */
  let changed = [];
  steps.slice(0, position).forEach((step, number) => {
    const before = pointer();
    changed = Object.keys(step.registers).filter((name) => registers[name] !== step.registers[name]);
    Object.assign(registers, step.registers);
    for (const { address, size = 8, new: value } of step.memory) {
      for (let other = address - 7; other < address + size; other++) {
        if (other + (slots.get(other)?.size ?? 0) > address) slots.delete(other);
      }
      slots.set(address, { size, value, step: number });
    }
    const next = instructionAt(number + 1);
    if (step.flow === "call")
      frames.push({
        name: next?.function ?? step.text.split(/\s+/).at(-1) ?? "",
        top: before,
        since: number,
        call: step,
      });
    if (step.flow === "return" && frames.length > 1) frames.pop();
    // `longjmp` leaves several calls at once, and a program may start with no stack.
    while (step.flow === "return" && frames.length > 1 && frames[frames.length - 1].top < pointer()) frames.pop();
    frames[0].top = Math.max(frames[0].top, pointer());
    if (next) frames[frames.length - 1].symbol = next.function;
  });
  return { registers, changed, slots, frames, pointer: pointer() };
}

/**
 * Selects the step that runs next. Panes learn of the move as they do of any selection.
 * @param {number} next
 */
export function moveTo(next) {
  position = clamp(next, 0, steps.length);
  const { address, text, bits, place: own } = instructionAt(position) ?? steps[steps.length - 1];
  // Within the C library, the call that led there stays lit.
  const place = own ?? state().frames.findLast((frame) => frame.call?.place)?.call?.place;
  // A machine that gives no bits gives no column either.
  const width = bits ? 1 : Infinity;
  select({ places: place ? [place] : [], width, address: address - index.bias, line: { text, bits } }, null);
}

/** @param {number} number */
const lineOf = (number) => steps[number]?.place?.slice(0, 2).join();

/** @type {(first: number, second: number) => boolean} whether two steps are on one line, in one call */
const isSameVisit = (first, second) => lineOf(first) === lineOf(second) && activations[first] === activations[second];

/**
 * Moves to the first step of the next source line, or of the last one. A call or return counts as a new line.
 * @param {1 | -1} direction
 */
export function moveByLine(direction) {
  let next = position + direction;
  while (steps[next] && (!lineOf(next) || isSameVisit(next, position))) next += direction;
  while (direction < 0 && next > 0 && isSameVisit(next - 1, next)) next -= 1;
  moveTo(next);
}

/**
 * Moves to the next time that the run comes to a line, or else to the first. If it cannot, it says why.
 * @param {Link | null} link
 */
export function runTo(link) {
  const place = link?.places[0];
  if (!place) return announce("Select a line to run to.");
  const [line, name] = [place.slice(0, 2).join(), describePlace(place)];
  const arrivals = [...steps.keys()].filter((number) => lineOf(number) === line && !isSameVisit(number - 1, number));
  const next = arrivals.find((number) => number > position) ?? arrivals.at(0);
  const wraps = next !== undefined && next <= position;
  if (next === undefined) select(link, null);
  else moveTo(next);
  const cutShort = `The recording ends after ${counted(steps.length, "step")}; explore with a larger --steps.`;
  if (wraps) announce(`This is the first visit to ${name}. ${isWholeRun() ? "There is no later one." : cutShort}`);
  if (next !== undefined) return;
  const neverRan = isWholeRun() || (link.isSource && !link.line?.count);
  announce(neverRan ? `No instruction of ${name} ran.` : `The recorded steps do not reach ${name}. ${cutShort}`);
}

/** The buttons and slider that move through the recording. */
export function controls() {
  const [slider, label] = [element("input", ""), span("faint position")];
  Object.assign(slider, { type: "range", max: steps.length, ariaLabel: "Step" });
  slider.oninput = () => moveTo(slider.valueAsNumber);
  const update = () => {
    slider.valueAsNumber = position;
    label.textContent = `${grouped(position)} of ${grouped(steps.length)}`;
  };
  onSelect(update);
  update();
  return [
    button("«", "Back one line (<)", () => moveByLine(-1)),
    button("‹", "Back one instruction (,)", () => moveTo(position - 1)),
    button("›", "Forward one instruction (.)", () => moveTo(position + 1)),
    button("»", "Forward one line (>)", () => moveByLine(1)),
    button("⇥", "Run to the selected line (R)", () => runTo(selected)),
    slider,
    label,
  ];
}
