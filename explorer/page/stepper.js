// The pane that steps through the start of the run, with its registers and stack frames.

import { describePlace, index } from "#data";
import { button, counted, div, element, fill, hex, onListKeys, span } from "#dom";
import { coloured } from "#lines";
import { controls, instructionAt, isWholeRun, moveTo, open, position, state, steps } from "#recording";
import { Rows } from "#rows";
import { registerValue, storedValue } from "#values";

const MOST_FRAMES = 40;

/** A register with more characters than this takes two cells of the styles' grid. */
const REGISTER_COLUMNS = 14;

/** A frame with more slots than this folds some away, until it is unfolded; then it shows up to the second. */
const [FEW_SLOTS, MOST_SLOTS] = [12, 1000];

/** The frames that have been unfolded, by the step that made each. */
const unfolded = new Set();

/** A machine may list every register at every step, not only those that the step writes. */
const listsAll = () => Object.keys(index.outcome.first_registers ?? {}).every((name) => name in steps[0].registers);

/** @param {number} number */
function effects(number) {
  const { registers, memory } = steps[number];
  const before = steps[number - 1]?.registers ?? index.outcome.first_registers ?? {};
  const isNew = (/** @type {string} */ name) => !listsAll() || registers[name] !== (before[name] ?? "0x0");
  const names = Object.keys(registers).filter((name) => name !== "pc" && isNew(name));
  const stores = memory.map(
    (store) => `[${hex(store.address)}] = ${storedValue(steps[number], store.new, store.size)}`,
  );
  return [...names.map((name) => `${name} = ${registerValue(name, registers[name])}`), ...stores].join(", ");
}

function ending() {
  if (!isWholeRun()) return "the recording ends here; --steps keeps more";
  return index.outcome.problem ?? `the program ends with status ${index.outcome.exit_code}`;
}

/** @param {number} number */
function drawStep(number) {
  const instruction = instructionAt(number);
  const row = div(
    `row step ${number === position ? "current" : number > position ? "ahead" : ""}`,
    instruction && [
      span("name", instruction.function ?? ""),
      span("faint", hex(instruction.address)),
      coloured(instruction.text, "assembly"),
    ],
    number < steps.length ? span("faint", number < position && effects(number)) : span("faint ending", ending()),
  );
  row.onclick = () => moveTo(number);
  return row;
}

/** @typedef {import("#recording").Slot & { address: number }} Slot */

/** @param {Slot} slot */
const sourceOf = ({ step }) => (steps[step].flow === "call" ? "return" : (steps[step].text.split(/[\s,]+/)[1] ?? ""));

/** @param {Slot} slot */
function drawSlot(slot) {
  const { address, size, value, step } = slot;
  const cells = [
    span("faint", hex(address)),
    span("register", sourceOf(slot)),
    span("", storedValue(steps[step], value, size)),
  ];
  const drawn = div(step === position - 1 ? "slot changed" : "slot", cells);
  drawn.title = `${value}, ${counted(size, "byte")}`;
  return drawn;
}

/**
 * The slots of a frame. A fold never hides the two ends, where registers are saved, the return address or the
 * latest store.
 * @param {Slot[]} slots
 * @param {number} frame
 */
function drawSlots(slots, frame) {
  const most = unfolded.has(frame) ? MOST_SLOTS : FEW_SLOTS;
  /** @type {(slot: Slot, number: number) => boolean} */
  const isShown = (slot, number) =>
    Math.min(number, slots.length - 1 - number) < most / 2 ||
    slot.step === position - 1 ||
    /^(ra|return)$/.test(sourceOf(slot));
  /** @type {HTMLElement[]} */
  const drawn = [];
  for (let number = 0, end; number < slots.length; number = end) {
    for (end = number; end < slots.length && !isShown(slots[end], end);) end += 1;
    if (end - number < 2) {
      drawn.push(drawSlot(slots[number]));
      end = number + 1;
      continue;
    }
    const face = counted(end - number, "more slot");
    const fold = button(face, "Unfold this frame", () => {
      unfolded.add(frame);
      const whole = fold.parentElement;
      if (whole) fill(whole, drawSlots(slots, frame));
    });
    fold.disabled = unfolded.has(frame);
    drawn.push(fold);
  }
  return drawn;
}

/** @param {ReturnType<typeof state>} state */
function drawFrames({ frames, slots, pointer }) {
  const addresses = [...slots.keys()].sort((first, second) => first - second);
  const drawn = frames.slice(-MOST_FRAMES).map(({ name, symbol, top, since }, number, shown) => {
    const inner = shown[number + 1];
    const bottom = Math.min(top, inner?.top ?? pointer);
    // What an earlier call left there means nothing to this one.
    const own = addresses
      .filter((address) => bottom <= address && address < top)
      .flatMap((address) => ({ address, .../** @type {import("#recording").Slot} */ (slots.get(address)) }))
      .filter((slot) => slot.step >= since);
    const where = (inner ? inner.call : instructionAt(position))?.place;
    const facts = [where && describePlace(where), counted(top - bottom, "byte")].filter(Boolean).join(" · ");
    return div(
      "frame",
      div("frame-name", span("name", symbol && symbol !== name ? `${name} → ${symbol}` : name), span("faint", facts)),
      div("slots", drawSlots(own, since)),
    );
  });
  return [...drawn.reverse(), frames.length > MOST_FRAMES && div("note", `and ${frames.length - MOST_FRAMES} more`)];
}

/** @returns {Promise<Pane>} */
export async function stepperPane() {
  await open();
  const [rows, registerList, frameList] = [new Rows(drawStep), div("registers code"), div("frames code")];
  function update() {
    const now = state();
    fill(
      registerList,
      Object.entries(now.registers).map(([name, digits]) => {
        const style = now.changed.includes(name) && name !== "pc" ? "changed" : BigInt(digits) ? "" : "zero";
        const value = registerValue(name, digits);
        const drawn = div(style, span("register", name), span("", value));
        drawn.classList.toggle("long", name.length + value.length > REGISTER_COLUMNS);
        drawn.title = digits;
        return drawn;
      }),
    );
    fill(frameList, drawFrames(now));
    rows.forget();
    rows.reveal(position);
  }
  onListKeys(rows.element, (distance) => moveTo(position + distance));
  rows.element.ariaLabel = "Steps";
  rows.reset(steps.length + 1);
  /** @type {(name: string, content: HTMLElement) => HTMLElement} */
  const part = (name, content) => element("section", "", element("h4", "", name), content);
  const body = div("stepper", rows.element, part("registers", registerList), part("stack frames", frameList));
  return { title: span("", "run"), controls: controls(), body, follow: update };
}
