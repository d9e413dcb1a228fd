// A recorded stretch of the run, and the position in it.
//
// The state at any position is found by playing the steps from the first. That takes milliseconds,
// and makes going backwards no different from going forwards.

import { index, load } from "#data";
import { clamp } from "#dom";
import { select } from "#selection";

/**
 * @typedef {object} Frame
 * @property {string} name what was called
 * @property {string | null} [symbol] where it is now: after a tail call or a label, that differs
 * @property {number} top the stack pointer before the call
 * @property {number} since the number of the step that made it
 * @property {Instruction | null} call
 * @property {Instruction | null} latest its latest step in a source file
 * @property {Set<number>} visited the addresses of its steps since it came to that line
 */

/**
 * What a step stored.
 * @typedef {{ size: number, value: string, step: Instruction & { number: number }, isInStack: boolean }} Slot
 */

/** @typedef {{ recording: Recording, instructions: Instruction[], steps: Step[] }} Stretch */

/**
 * What can run the program again, for other steps. It gives nothing if it is stopped. A file has none.
 * @type {((start: Start) => Promise<Recording | null>) | null}
 */
export let recorder = null;

/** @param {typeof recorder} given */
export const setRecorder = (given) => (recorder = given);

/** @type {Stretch | null} */
export let stretch = null;

/** @type {Step[]} */
export let steps = [];

/** How many of `steps` have run. */
export let position = 0;

/** @type {Promise<unknown> | null} */
let opening = null;

export const canStep = () => index.steps !== null || (recorder !== null && index.outcome.instructions !== null);

/** The number of the step that runs next, in the whole run. */
export const now = () => (stretch?.recording.first ?? 0) + position;

/** Whether the recording goes on to the end of the run. */
export const reachesEnd = () => !stretch?.recording.has_more;

/**
 * The instruction that runs after this many of `steps`; after all of them, the one that failed or waits.
 * @type {(number: number) => Instruction | undefined}
 */
export function instructionAt(number) {
  const unfinished = stretch?.recording.unfinished;
  return number === steps.length && reachesEnd() && unfinished != null
    ? stretch?.instructions[unfinished]
    : steps[number];
}

/** @param {Instruction | null | undefined} instruction */
export const lineOf = (instruction) => instruction?.place?.slice(0, 2).join();

/** @param {Record<string, string>} registers */
const pointerIn = (registers) => Object.keys(registers).find((name) => /^%?[er]?sp$/.test(name)) ?? "";

/** The registers, stores and calls, as steps change them. */
class Player {
  /** @type {Map<number, Slot>} */
  slots = new Map();
  /** @type {string[]} */
  changed = [];

  /** @param {Stretch} stretch */
  constructor({ recording, instructions, steps }) {
    const zeroed = Object.keys(steps[0]?.registers ?? {}).map((name) => [name, "0x0"]);
    /** @type {Record<string, string>} */
    this.registers = { ...(recording.registers ?? Object.fromEntries(zeroed)) };
    this.pointerName = pointerIn(this.registers);
    this.hidden = recording.hidden_calls;
    /** @type {Frame[]} */
    this.frames = [];
    const outermost = recording.calls.length ? instructions[recording.calls[0][0]] : steps[0];
    this.#enter(outermost?.function ?? "start", Math.max(recording.stack_top, this.pointer), 0, null);
    for (const [instruction, number, callee, top] of recording.calls) {
      this.#visit(instructions[instruction]);
      this.#enter(callee ?? "", top, number, instructions[instruction]);
    }
    if (recording.previous !== null) this.#visit(instructions[recording.previous]);
    for (const [instruction, number, stores] of recording.stores) {
      this.#store({ ...instructions[instruction], number }, stores);
    }
    if (steps[0]) this.frame.symbol = steps[0].function;
  }

  get pointer() {
    return Number(this.registers[this.pointerName] ?? 0);
  }

  get frame() {
    return this.frames[this.frames.length - 1];
  }

  get depth() {
    return this.hidden + this.frames.length - 1;
  }

  /** @type {(name: string, top: number, since: number, call: Instruction | null) => void} */
  #enter(name, top, since, call) {
    this.frames.push({ name, top, since, call, latest: null, visited: new Set() });
  }

  /**
   * Whether an instruction comes to its line from another, or round again in a loop that is all on that line.
   * @param {Instruction} instruction
   */
  arrives(instruction) {
    const { latest, visited } = this.frame;
    return !!instruction.place && (lineOf(latest) !== lineOf(instruction) || visited.has(instruction.address));
  }

  /** @param {Instruction} instruction */
  #visit(instruction) {
    this.frame.symbol = instruction.function;
    if (!instruction.place) return;
    if (this.arrives(instruction)) this.frame.visited.clear();
    this.frame.visited.add(instruction.address);
    this.frame.latest = instruction;
  }

  /** @type {(step: Slot["step"], stores: Store[]) => void} */
  #store(step, stores) {
    for (const [address, size, value] of stores) {
      for (let other = address - 7; other < address + size; other++) {
        if (other + (this.slots.get(other)?.size ?? 0) > address) this.slots.delete(other);
      }
      const isInStack = this.pointer <= address && address < this.frames[0].top;
      this.slots.set(address, { size, value, step, isInStack });
    }
  }

  /** @type {(step: Step, next: Instruction | undefined) => void} */
  play(step, next) {
    const [{ frames, registers }, before] = [this, this.pointer];
    this.changed = Object.keys(step.registers).filter((name) => registers[name] !== step.registers[name]);
    Object.assign(registers, step.registers);
    this.#visit(step);
    this.#store(step, step.stores);
    if (step.flow === "call") {
      this.#enter(next?.function ?? step.text.split(/\s+/).at(-1) ?? "", before, step.number, step);
    }
    if (step.flow === "return" && frames.length > 1) frames.pop();
    // `longjmp` leaves several calls at once, and a program may start with no stack.
    while (step.flow === "return" && frames.length > 1 && this.frame.top < this.pointer) frames.pop();
    frames[0].top = Math.max(frames[0].top, this.pointer);
    if (next) this.frame.symbol = next.function;
  }
}

/** The state after the steps that have run. */
export function state() {
  const player = new Player(/** @type {Stretch} */ (stretch));
  for (let number = 0; number < position; number++) player.play(steps[number], instructionAt(number + 1));
  return player;
}

/**
 * Spells a recording out, with the files numbered as in the index.
 * @param {Recording} recording
 * @returns {Stretch}
 */
export function unpack(recording) {
  const numbers = recording.files.map((name) => index.files.findIndex((file) => file.name === name));
  /** @type {Instruction[]} */
  const instructions = recording.instructions.map(({ spot, ...rest }) => ({
    ...rest,
    place: spot && numbers[spot[0]] >= 0 ? [numbers[spot[0]], spot[1], spot[2]] : null,
  }));
  let fetched = 0;
  /** @type {Step[]} */
  const steps = recording.steps.map(([instruction, registers, stores, distances, stalls], offset) => {
    let cycle = fetched;
    const stages = distances?.map((distance) => (cycle += distance));
    fetched = stages?.[0] ?? 0;
    const { address, text, place, bits, function: name, flow } = instructions[instruction];
    const own = { address, text, place, bits, function: name, flow, number: recording.first + offset };
    return Object.assign(own, { registers, stores, stages, stalls, depth: 0, arrives: false, resumes: false });
  });
  const player = new Player({ recording, instructions, steps });
  let depth = -1;
  steps.forEach((step, offset) => {
    [step.depth, step.arrives, step.resumes] = [
      player.depth,
      player.arrives(step),
      !!step.place && player.depth < depth,
    ];
    if (step.place) depth = step.depth;
    player.play(step, steps[offset + 1]);
  });
  return { recording, instructions, steps };
}

/**
 * Makes a stretch the present one, and selects the step of this number, which runs next. Panes learn of the move as
 * they do of any selection.
 * @param {Stretch} next
 * @param {number} number
 */
export function goTo(next, number) {
  [stretch, steps] = [next, next.steps];
  position = clamp(number - next.recording.first, 0, steps.length);
  const instruction = instructionAt(position) ?? steps.at(-1);
  if (!instruction) return select(null, null);
  const { address, text, bits } = instruction;
  const place = currentPlace();
  // A machine that gives no bits gives no column either.
  const width = bits ? 1 : Infinity;
  const line = { text, bits: bits ?? undefined };
  select({ places: place ? [place] : [], width, address: address - index.bias, line }, null);
}

/** Where the program is. Within the C library, that is the call that led there. */
export const currentPlace = () =>
  (instructionAt(position) ?? steps.at(-1))?.place ?? state().frames.findLast((it) => it.call?.place)?.call?.place;

/** The first steps, from the first that is the program's own if it has any. */
async function firstRecording() {
  if (!recorder) return /** @type {Recording} */ (await load(Number(index.steps)));
  const own = await recorder({ from: 0, at: index.files.map(({ name }) => name) });
  return own && !own.steps.length ? recorder({ from: 0 }) : own;
}

/** Loads the steps if none are there, and starts at the first that is the program's own. */
export function open() {
  const mine = (opening ??= firstRecording().then((recording) => {
    if (opening !== mine) return;
    if (!recording) return void (opening = null);
    const first = unpack(recording);
    goTo(first, first.steps.find((step) => step.place)?.number ?? 0);
  }));
  return mine;
}

/**
 * Follows a change of the data.
 * @param {boolean} isSameRun
 */
export function renewRecording(isSameRun) {
  if (!isSameRun) [stretch, steps, position, opening] = [null, [], 0, null];
  else if (stretch) steps = (stretch = unpack(stretch.recording)).steps;
}
