// Runs the program, with its output and input.
//
// A worker can wait for a line only through shared memory, which needs special headers. So a run
// that reads more than has been typed ends there, and starts again with the next line. The guest's
// clock and entropy are fixed, so it comes back to the same point.

import { byId, make } from "./dom.js";
import { Engine } from "./engine.js";

const STYLES = ["typed", "", "problem"];
const engine = new Engine();
const [output, line] = [byId("output"), byId("line")];

/** The run that is waiting for a line. */
let waiting;

/** What has been written since the last frame, in runs of one style. */
let pending = [];

function flush() {
  output.append(...pending.map(({ className, text }) => make("span", { className }, text)));
  pending = [];
  output.scrollTop = output.scrollHeight;
}

function print(text, className) {
  if (!pending.length) setTimeout(flush, 50);
  if (pending.at(-1)?.className === className) pending.at(-1).text += text;
  else pending.push({ className, text });
}

function setState(text, { isRunning = false, request } = {}) {
  flush();
  waiting = request;
  byId("state").textContent = text;
  byId("stop").disabled = !isRunning && !waiting;
  byId("typing").hidden = !waiting;
  if (waiting) line.focus();
}

/** The counts of a run, in words. */
export function describe({ exit_code: status, instructions, cycles }) {
  const counts = Object.entries({ instructions, cycles }).filter(([, count]) => count != null);
  const words = counts.map(([name, count]) => `${count.toLocaleString("en")} ${name}`);
  return [...(status == null ? [] : [`exit status ${status}`]), ...words].join(", ");
}

export async function run(request) {
  // What was there stays until this run has something to show.
  let clear = () => {
    pending = [];
    output.replaceChildren();
    clear = () => {};
  };
  if (!request.typed.length) clear();
  setState("running…", { isRunning: true });
  const decoders = STYLES.map(() => new TextDecoder());
  const reply = await engine.ask({ ...request, action: "run" }, ({ descriptor, bytes }) => {
    clear();
    print(decoders[descriptor].decode(bytes, { stream: true }), STYLES[descriptor]);
  });
  if (!reply) return;
  clear();
  if (reply.needsInput) return setState("waiting for input", { request });
  print(reply.report ?? "", "");
  for (const { text } of reply.diagnostics ?? []) print(`${text}\n`, "problem");
  setState(reply.failure ?? (reply.statistics ? describe(reply.statistics) : "failed"));
}

export function stop() {
  engine.stop();
  setState("stopped");
}

function give(text) {
  line.value = "";
  run({ ...waiting, typed: [...waiting.typed, text] });
}

line.onkeydown = ({ key }) => void (key === "Enter" && give(`${line.value}\n`));
byId("end-input").onclick = () => give("");
byId("stop").onclick = stop;
