// The pane that steps through the start of the run, with its registers and stack frames.

import { describePlace, index } from "#data";
import { counted, div, element, fill, hex, onListKeys, span } from "#dom";
import { coloured } from "#lines";
import { controls, instructionAt, isWholeRun, moveTo, open, position, state, steps } from "#recording";
import { Rows } from "#rows";

const [MOST_FRAMES, MOST_SLOTS] = [40, 24];

/** Larger values are mostly addresses, whose decimal form helps nobody. */
const SMALL = 1n << 16n;

/** @param {string} digits */
function readable(digits) {
  const signed = BigInt.asIntN(index.target.endsWith("32") ? 32 : 64, BigInt(digits));
  return -SMALL < signed && signed < SMALL ? String(signed) : `0x${BigInt(digits).toString(16)}`;
}

/** @type {(name: string, digits: string) => string} */
const registerValue = (name, digits) => (/^%?([er]?sp|pc)$/.test(name) ? hex(Number(digits)) : readable(digits));

/** A machine may list every register at every step, not only those that the step writes. */
const listsAll = () => Object.keys(index.outcome.first_registers ?? {}).every((name) => name in steps[0].registers);

/** @param {number} number */
function effects(number) {
  const { registers, memory } = steps[number];
  const before = steps[number - 1]?.registers ?? index.outcome.first_registers ?? {};
  const isNew = (/** @type {string} */ name) => !listsAll() || registers[name] !== (before[name] ?? "0x0");
  const names = Object.keys(registers).filter((name) => name !== "pc" && isNew(name));
  const stores = memory.map((store) => `[${hex(store.address)}] = ${readable(store.new)}`);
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
    const rows = own.slice(0, MOST_SLOTS).map(({ address, value, step }) => {
      const source = steps[step].flow === "call" ? "return" : (steps[step].text.split(/[\s,]+/)[1] ?? "");
      const cells = [span("faint", hex(address)), span("register", source), span("", readable(value))];
      return div(step === position - 1 ? "slot changed" : "slot", cells);
    });
    const where = (inner ? inner.call : instructionAt(position))?.place;
    const facts = [where && describePlace(where), counted(top - bottom, "byte")].filter(Boolean).join(" · ");
    const more = own.length > MOST_SLOTS && div("note", `and ${own.length - MOST_SLOTS} more`);
    return div(
      "frame",
      div("frame-name", span("name", symbol && symbol !== name ? `${name} → ${symbol}` : name), span("faint", facts)),
      rows,
      more,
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
        const drawn = div(style, span("register", name), span("", registerValue(name, digits)));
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
