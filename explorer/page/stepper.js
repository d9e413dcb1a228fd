// The pane that steps through the run, with its registers, its stack frames and what else it has stored.

import { describePlace } from "#data";
import { button, counted, div, element, fill, hex, onListKeys, span } from "#dom";
import { coloured } from "#lines";
import { instructionAt, now, open, position, reachesEnd, recorder, state, steps, stretch } from "#recording";
import { Rows } from "#rows";
import { controls, moveBy, moveTo } from "#stepping";
import { readings, registerValue, storedValue } from "#values";

const MOST_FRAMES = 40;

/** How many of the latest stores outside the stack are shown. */
const MOST_ELSEWHERE = 64;

/** A register with more characters than this takes two cells of the styles' grid. */
const REGISTER_COLUMNS = 14;

/** A frame with more slots than this folds some away, until it is unfolded; then it shows up to the second. */
const [FEW_SLOTS, MOST_SLOTS] = [12, 1000];

/** The frames that have been unfolded, by the step that made each. */
const unfolded = new Set();

/** @param {number} number */
function effects(number) {
  const [{ registers, stores }, first] = [steps[number], stretch?.recording.registers ?? {}];
  const before = steps[number - 1]?.registers ?? first;
  // A machine may list every register at every step, not only those that the step writes.
  const listsAll = Object.keys(first).every((name) => name in registers);
  const isNew = (/** @type {string} */ name) => !listsAll || registers[name] !== (before[name] ?? "0x0");
  const names = Object.keys(registers).filter((name) => name !== "pc" && isNew(name));
  const stored = stores.map(
    ([address, size, value]) => `[${hex(address)}] = ${storedValue(steps[number], value, size)}`,
  );
  return [...names.map((name) => `${name} = ${registerValue(name, registers[name])}`), ...stored].join(", ");
}

function ending() {
  if (!stretch) return "running…";
  if (!reachesEnd()) return recorder ? "…" : "the recording ends here; --steps keeps more";
  const { waits, problem, exit_code: status } = stretch.recording;
  return waits ? "the program waits for input" : (problem ?? `the program ends with status ${status}`);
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
const sourceOf = ({ step }) => (step.flow === "call" ? "return" : (step.text.split(/[\s,]+/)[1] ?? ""));

/** @param {Slot} slot */
function drawSlot(slot) {
  const { address, size, value, step } = slot;
  const cells = [
    span("faint", hex(address)),
    span("register", sourceOf(slot)),
    span("", storedValue(step, value, size)),
  ];
  const drawn = div(step.number === now() - 1 ? "slot changed" : "slot", cells);
  drawn.title = `${counted(size, "byte")}: ${readings(value, size)}`;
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
    slot.step.number === now() - 1 ||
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
function drawMemory({ frames, slots, pointer, depth }) {
  const all = [...slots]
    .map(([address, slot]) => ({ address, ...slot }))
    .sort((one, other) => one.address - other.address);
  const drawn = frames.slice(-MOST_FRAMES).map(({ name, symbol, top, since }, number, shown) => {
    const inner = shown[number + 1];
    const bottom = Math.min(top, inner?.top ?? pointer);
    // What an earlier call left there means nothing to this one.
    const own = all.filter(({ address, step }) => bottom <= address && address < top && step.number >= since);
    const where = (inner ? inner.call : instructionAt(position))?.place;
    const facts = [where && describePlace(where), counted(top - bottom, "byte")].filter(Boolean).join(" · ");
    return div(
      "frame",
      div("frame-name", span("name", symbol && symbol !== name ? `${name} → ${symbol}` : name), span("faint", facts)),
      div("slots", drawSlots(own, since)),
    );
  });
  // The C library's own variables would crowd out the program's.
  const isElsewhere = (/** @type {Slot} */ { isInStack, step }) => step.place && !isInStack;
  const latest = new Set(
    all
      .filter(isElsewhere)
      .sort((one, other) => other.step.number - one.step.number)
      .slice(0, MOST_ELSEWHERE),
  );
  const elsewhere = all.filter((slot) => latest.has(slot)).map(drawSlot);
  return [
    ...drawn.reverse(),
    depth >= MOST_FRAMES && div("note", `and ${counted(depth + 1 - MOST_FRAMES, "more frame")}`),
    elsewhere.length > 0 && div("elsewhere", div("frame-name", "latest stores elsewhere"), elsewhere),
  ];
}

/** @returns {Pane} */
export function stepperPane() {
  const [rows, registerList, frameList] = [new Rows(drawStep), div("registers code"), div("frames code")];
  /** @type {typeof steps | undefined} */
  let drawnSteps;
  function update() {
    if (drawnSteps !== steps) rows.reset((drawnSteps = steps).length + 1);
    if (!stretch) return void open();
    const player = state();
    fill(
      registerList,
      Object.entries(player.registers).map(([name, digits]) => {
        const style = player.changed.includes(name) && name !== "pc" ? "changed" : BigInt(digits) ? "" : "zero";
        const value = registerValue(name, digits);
        const drawn = div(style, span("register", name), span("", value));
        drawn.classList.toggle("long", name.length + value.length > REGISTER_COLUMNS);
        drawn.title = digits;
        return drawn;
      }),
    );
    fill(frameList, drawMemory(player));
    rows.forget();
    return rows.reveal(position);
  }
  onListKeys(rows.element, moveBy);
  rows.element.ariaLabel = "Steps";
  /** @type {(name: string, content: HTMLElement) => HTMLElement} */
  const part = (name, content) => element("section", "", element("h4", "", name), content);
  const body = div("stepper", rows.element, part("registers", registerList), part("stack frames", frameList));
  return { title: span("", "run"), controls: controls(), body, follow: update, renew: stepperPane };
}
