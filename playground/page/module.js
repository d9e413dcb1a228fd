// The host of the WebAssembly module; `src/host.rs` is the other side.

/** A short write counts as this many bytes of output, since each is a message to the page. */
const LEAST_WRITE = 16;
const MAX_OUTPUT = 1 << 20;

/** Memory is never given back, so an instance that has grown beyond this is not used again. */
const MAX_KEPT_MEMORY = 1 << 30;

/** Thrown through the module to end a request early, with the reply. */
class Interruption {
  /** @param {Reply} reply */
  constructor(reply) {
    this.reply = reply;
  }
}

/** @param {string} text */
const encode = (text) => new TextEncoder().encode(text);

/** @type {Instance | undefined} */
let instance;
/** @type {Serving} */
let current;

/** The members of the C library that have been compiled. @type {Map<string, Uint8Array>} */
const cache = new Map();

/** @param {number} start @param {number} size */
const bytesAt = (start, size) =>
  new Uint8Array(/** @type {Instance} */ (instance).exports.memory.buffer, start >>> 0, size >>> 0);
/** @param {number} start @param {number} size */
const textAt = (start, size) => new TextDecoder().decode(bytesAt(start, size));

/** @type {Record<string, (...numbers: number[]) => unknown>} */
const host = {
  milliseconds: () => performance.timeOrigin + performance.now(),
  random(start, size) {
    const AT_ONCE = 1 << 16;
    for (let done = 0; done < size; done += AT_ONCE) {
      crypto.getRandomValues(bytesAt(start + done, Math.min(AT_ONCE, size - done)));
    }
  },
  take: (start) => bytesAt(start, current.ready.length).set(current.ready),
  find_file(start, size) {
    const name = textAt(start, size).replace(/^(\.\/)+/, "");
    const found = current.files.get(name) ?? cache.get(name);
    return found ? (current.ready = found).length : -1;
  },
  write_file(name, nameSize, start, size) {
    const file = { name: textAt(name, nameSize), bytes: bytesAt(start, size).slice() };
    if (file.name === "<result>") return void (current.result = file.bytes);
    cache.set(file.name, file.bytes);
    current.tell({ file });
  },
  read_input(start, size) {
    if (!size) return 0;
    if (!current.line.length) {
      current.needsInput = !current.typed.length;
      // The steps so far are still wanted, so that run must come to an end by itself.
      if (current.needsInput && current.isRecording) return -1;
      if (current.needsInput) throw new Interruption({ needsInput: true });
      current.line = encode(current.typed.shift() ?? "");
      if (!current.isRecording) current.tell({ written: { descriptor: 0, bytes: current.line } });
    }
    const part = current.line.subarray(0, size >>> 0);
    bytesAt(start, part.length).set(part);
    current.line = current.line.subarray(part.length);
    return part.length;
  },
  write_output(descriptor, start, size) {
    if (current.isRecording) return;
    const bytes = bytesAt(start, size).slice(0, MAX_OUTPUT - current.written);
    current.tell({ written: { descriptor, bytes } });
    current.written += Math.max(size >>> 0, LEAST_WRITE);
    if (current.written > MAX_OUTPUT) throw new Interruption({ failure: "stopped: too much output for the page" });
  },
  reply: (start, size) => (current.reply = JSON.parse(textAt(start, size))),
};

/**
 * Serves one request. `typed` holds the lines that the terminal gives, where an empty one ends the
 * input. `members` are added to the cache. `tell` hears of each write to the terminal or to the cache.
 * @param {WebAssembly.Module} module
 * @param {Query} query
 * @param {(news: News) => void} tell
 * @returns {Reply}
 */
export function serve(module, { files = [], members = [], typed = [], ...request }, tell) {
  const ready = encode(JSON.stringify({ ...request, names: files.map(({ name }) => name) }));
  const contents = new Map(files.map(({ name, text }) => [name, encode(text)]));
  for (const { name, bytes } of members) cache.set(name, bytes);
  const isRecording = request.action === "record";
  current = { ready, files: contents, typed: [...typed], line: new Uint8Array(), written: 0, isRecording, tell };
  try {
    if (!instance) {
      instance = /** @type {Instance} */ (new WebAssembly.Instance(module, { host }));
      instance.exports.start();
    }
    instance.exports.serve(ready.length);
    if (instance.exports.memory.buffer.byteLength > MAX_KEPT_MEMORY) instance = undefined;
    return { ...current.reply, result: current.result, needsInput: current.needsInput };
  } catch (error) {
    instance = undefined;
    if (error instanceof Interruption) return error.reply;
    // A panic has replied before its trap.
    const { message } = /** @type {Error} */ (error);
    return current.reply ?? { failure: `stopped: the browser has run out of memory or stack (${message})` };
  }
}
