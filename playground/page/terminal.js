// Runs the program, with its output and input.
//
// A worker can wait for a line only through shared memory, which needs special headers. So a run
// that reads more than has been typed ends there, and starts again with the next line. The guest's
// clock and entropy are fixed, so it comes back to the same point, and what it writes on the way
// there is not shown twice.

import { byId, make } from "./dom.js";
import { Engine } from "./engine.js";

const STYLES = ["typed", "", "problem"];
export const RUNNING = "running…";
const engine = new Engine();
const [output, line] = [byId("output"), byId("line")];

/** What to do with the line that a run is waiting for. @type {((text: string) => unknown) | undefined} */
let waiting;

/** What has been written since the last frame, in runs of one style. @type {{ className: string, text: string }[]} */
let pending = [];

function flush() {
  output.append(...pending.map(({ className, text }) => make("span", { className }, text)));
  pending = [];
  output.scrollTop = output.scrollHeight;
}

/** @param {string} text @param {string} className */
function print(text, className) {
  if (!pending.length) setTimeout(flush, 50);
  const last = pending.at(-1);
  if (last?.className === className) last.text += text;
  else pending.push({ className, text });
}

function clear() {
  pending = [];
  output.replaceChildren();
}

/**
 * `canStop` is whether anything is under way, and `onLine` takes a line if one is wanted.
 * @param {string} text
 * @param {{ canStop?: boolean, onLine?: (text: string) => unknown }} options
 */
export function setState(text, { canStop = false, onLine } = {}) {
  flush();
  const hadFocus = document.activeElement === line;
  waiting = onLine;
  byId("state").textContent = text;
  byId("stop").disabled = !canStop && !waiting;
  byId("typing").hidden = !waiting && !(hadFocus && text === RUNNING);
  if (waiting) line.focus();
}

/** The counts of a run, in words. @param {Counts} counts */
export function describe({ exit_code: status, instructions, cycles }) {
  const words = Object.entries({ instructions, cycles }).flatMap(([name, count]) =>
    count == null ? [] : `${count.toLocaleString("en")} ${count === 1 ? name.slice(0, -1) : name}`,
  );
  return [...(status == null ? [] : [`exit status ${status}`]), ...words].join(", ");
}

/** Gives the function that prints a write, whose last character may be cut in two. @returns {(write: Write) => void} */
function printer() {
  const decoders = STYLES.map(() => new TextDecoder());
  return ({ descriptor, bytes }) => print(decoders[descriptor].decode(bytes, { stream: true }), STYLES[descriptor]);
}

/** @param {Reply} reply */
function printEnding(reply) {
  print(reply.report ?? "", "");
  for (const { text } of reply.diagnostics ?? []) print(`${text}\n`, "problem");
  setState(reply.failure ?? (reply.statistics ? describe(reply.statistics) : "failed"));
}

/**
 * Runs the program to its end. The first `shown` writes are on the screen already.
 * @param {RunQuery} request
 * @returns {Promise<void>}
 */
export async function run(request, shown = 0, printWrite = printer()) {
  if (!shown) clear();
  setState(RUNNING, { canStop: true });
  let writes = 0;
  const reply = await engine.ask({ ...request, action: "run" }, (write) => ++writes > shown && printWrite(write));
  if (!reply) return;
  if (!reply.needsInput) return printEnding(reply);
  /** @param {string} text */
  const onLine = (text) => run({ ...request, typed: [...request.typed, text] }, writes, printWrite);
  setState("waiting for input", { onLine });
}

/**
 * Shows what the program writes in its first `limit` instructions, or else in all. Says whether it has.
 * @param {Query} request
 * @param {number} [limit]
 */
export async function replay(request, limit) {
  /** @type {Write[]} */
  const writes = [];
  const limits = { "max-instructions": limit };
  const reply = await engine.ask({ ...request, action: "run", limits }, (write) => writes.push(write));
  if (!reply) return false;
  clear();
  writes.forEach(printer());
  if (limit === undefined && !reply.needsInput) printEnding(reply);
  return true;
}

/** Forgets the last run, for another program. */
export function reset() {
  engine.stop();
  clear();
  setState("");
}

export function stop() {
  engine.stop();
  setState("stopped");
}

/** @param {string} text */
function give(text) {
  if (!waiting) return;
  line.value = "";
  waiting(text);
}

line.onkeydown = ({ key }) => void (key === "Enter" && give(`${line.value}\n`));
byId("end-input").onclick = () => give("");
