// The ways to move through the run. Each looks for the next step of some sort.
//
// If the recorded stretch has none and there is a recorder, the program is run again for the next
// stretch that may. The simulator is told a simpler condition, which holds at least as often.

import { describePlace, index } from "#data";
import { button, counted, element, grouped, span } from "#dom";
import { announce } from "#inspector";
import { goTo, lineOf, now, open, position, reachesEnd, recorder, steps, stretch, unpack } from "#recording";
import { onSelect, select, selected } from "#selection";

/** How many steps before those that are wanted are recorded too. A stretch has more than twice as many. */
const LEAD = 200;

/** @typedef {[file: number, row: number]} Row */

/** @typedef {{ isWanted: (step: Step) => boolean, at?: string[], depth?: number }} Goal */

/** @typedef {{ stretch: import("#recording").Stretch, number: number, isFound: boolean }} Arrival */

/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/** How many moves have been asked for, and how many of those have been called off. */
let [asked, cancelled] = [0, 0];

/** @type {Goal | null} that of the last move forwards */
let unreached = null;

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener hears of each move that was asked for, when it has been made */
export const onMove = (listener) => listeners.push(listener);

/** Calls off the moves that have not been made yet. */
export const cancel = () => (cancelled = asked);

/**
 * Makes a move once those before it are done.
 * @param {() => Promise<Arrival | null> | Arrival | null} find
 */
function move(find) {
  const number = ++asked;
  const make = async () => {
    if (number > cancelled) await open();
    const arrival = stretch && number > cancelled && (await find());
    if (!arrival || number <= cancelled) return null;
    goTo(arrival.stretch, arrival.number);
    for (const listener of listeners) listener();
    return arrival;
  };
  return (queue = queue.then(make, make));
}

/** @param {import("#recording").Stretch} stretch */
const endOf = ({ recording, steps }) => recording.first + steps.length;

/**
 * The first step for `goal` that is not before the one of this number, or else the end.
 * @param {Goal} goal
 * @param {number} from
 * @returns {Promise<Arrival | null>} nothing if it was stopped
 */
async function forwards(goal, from = now() + 1) {
  unreached = goal;
  for (let here = /** @type {NonNullable<typeof stretch>} */ (stretch); ;) {
    const found = here.steps.find((step) => step.number >= from && goal.isWanted(step));
    if (found) return { stretch: here, number: found.number, isFound: true };
    if (!here.recording.has_more || !recorder) return { stretch: here, number: endOf(here), isFound: false };
    from = Math.max(from, endOf(here));
    const isHopeless = goal.at?.length === 0 && goal.depth === undefined;
    const start = isHopeless ? Number.MAX_SAFE_INTEGER : Math.max(0, from - LEAD);
    let next = await recorder({ from: start, at: goal.at, depth: goal.depth });
    // The run has ended without such a step, and it is now known where.
    if (next && !next.steps.length) next = await recorder({ from: Math.max(0, next.first - LEAD) });
    if (!next) return null;
    // Some machines can record only from their first step.
    if (next.has_more && next.first + next.steps.length <= from) return { stretch: here, number: from, isFound: false };
    here = unpack(next);
  }
}

/**
 * The last step for which `isWanted` that is before the one of this number, or else the start.
 * @param {Goal["isWanted"]} isWanted
 * @param {number} before
 * @returns {Promise<Arrival | null>}
 */
async function backwards(isWanted, before = now()) {
  for (let here = /** @type {NonNullable<typeof stretch>} */ (stretch); ;) {
    const found = here.steps.findLast((step) => step.number < before && isWanted(step));
    const { first, room = 2 * LEAD } = here.recording;
    if (found || !first || !recorder) return { stretch: here, number: found?.number ?? first, isFound: !!found };
    before = Math.min(before, first);
    const next = await recorder({ from: Math.max(0, before + LEAD - room) });
    if (!next) return null;
    here = unpack(next);
  }
}

/** @param {Row[]} rows */
function goalAt(rows) {
  const lines = new Set(rows.map((row) => row.join()));
  const at = rows.map(([file, row]) => `${index.files[file].name}:${row + 1}`);
  return { isWanted: (/** @type {Step} */ step) => step.arrives && lines.has(lineOf(step) ?? ""), at };
}

/** @param {Step} step */
const opensLine = (step) => step.arrives || step.resumes;

/** @param {number} offset into the present stretch */
export const moveTo = (offset) =>
  move(() => stretch && { stretch, number: stretch.recording.first + offset, isFound: true });

/** @param {number} distance in instructions; an infinite one goes to an end of the present stretch */
export function moveBy(distance) {
  if (!Number.isFinite(distance)) return moveTo(distance);
  return move(() =>
    distance >= 0 ? forwards({ isWanted: () => true }, now() + distance) : backwards(() => true, now() + distance + 1),
  );
}

/** Moves to the start of the last line. A call or a return counts as a new line. */
export const stepBack = () => move(() => backwards(opensLine));

/** Moves to the next line, in any function. */
export const stepInto = () => move(() => forwards({ isWanted: opensLine, at: index.files.map(({ name }) => name) }));

/**
 * Moves to a breakpoint, or to a line once `fewer` calls than now are under way.
 * @type {(fewer: number, breakpoints: Row[]) => Promise<Arrival | null>}
 */
const stepAround = (fewer, breakpoints) =>
  move(() => {
    const [stops, own] = [goalAt(breakpoints), (steps[position] ?? steps.at(-1))?.depth ?? 0];
    const isWanted = (/** @type {Step} */ step) =>
      stops.isWanted(step) || (step.depth < own ? !!step.place : step.depth === own - fewer && step.arrives);
    return forwards({ isWanted, at: stops.at, depth: own < fewer ? undefined : own - fewer });
  });

/** @param {Row[]} breakpoints */
export const stepOver = (breakpoints = []) => stepAround(0, breakpoints);

/** @param {Row[]} breakpoints */
export const stepOut = (breakpoints = []) => stepAround(1, breakpoints);

/**
 * Moves to the next breakpoint.
 * @param {Row[]} breakpoints
 * @param {boolean} mayStay whether the present step counts
 */
export const goOn = (breakpoints, mayStay = false) =>
  move(() => forwards(goalAt(breakpoints), now() + Number(!mayStay)));

/** Takes up the move that ended where the program waited for input, which it now has. */
export const resume = () =>
  move(async () => {
    const next = await recorder?.({ from: Math.max(0, now() - LEAD) });
    if (!next) return null;
    goTo(unpack(next), now());
    return forwards(unreached ?? { isWanted: () => true }, now());
  });

/**
 * Moves to the next time that the run comes to a line. If there is none, it goes to the first, or says why it cannot.
 * @param {Link | null} link
 */
export async function runTo(link) {
  const place = link?.places[0];
  if (!place) return announce("Select a line to run to.");
  const [goal, name] = [goalAt([[place[0], place[1]]]), describePlace(place)];
  if (recorder) {
    const arrival = await move(() => forwards(goal));
    return void (arrival && !arrival.isFound && announce(`The run does not come to ${name} from there.`));
  }
  await open();
  const arrivals = [...steps.keys()].filter((offset) => goal.isWanted(steps[offset]));
  const next = arrivals.find((offset) => offset > position) ?? arrivals.at(0);
  const wraps = next !== undefined && next <= position;
  if (next === undefined) select(link, null);
  else await moveTo(next);
  const isWhole = reachesEnd() && !stretch?.recording.first;
  const cutShort = `The recording has ${counted(steps.length, "step")}; explore with --steps or --break ${name}.`;
  if (wraps) announce(`This is the first visit to ${name}. ${isWhole ? "There is no later one." : cutShort}`);
  if (next !== undefined) return;
  const neverRan = isWhole || (link.isSource && !link.line?.count);
  announce(neverRan ? `No instruction of ${name} ran.` : `The recorded steps do not reach ${name}. ${cutShort}`);
}

/** The buttons and slider that move through the run. */
export function controls() {
  const [slider, label] = [element("input", ""), span("faint position")];
  Object.assign(slider, { type: "range", ariaLabel: "Step" });
  slider.oninput = () => moveTo(slider.valueAsNumber);
  const update = () => {
    Object.assign(slider, { max: steps.length, valueAsNumber: position });
    const isEndKnown = stretch && (!recorder || (reachesEnd() && !stretch.recording.waits));
    label.textContent = stretch && isEndKnown ? `${grouped(now())} of ${grouped(endOf(stretch))}` : grouped(now());
  };
  onSelect(update, { isOfPane: true });
  update();
  return [
    button("«", "Back one line (<)", stepBack),
    button("‹", "Back one instruction (,)", () => moveBy(-1)),
    button("›", "Forward one instruction (.)", () => moveBy(1)),
    button("»", "Forward one line (>)", stepInto),
    button("⇥", "Run to the selected line (R)", () => runTo(selected)),
    slider,
    label,
  ];
}
