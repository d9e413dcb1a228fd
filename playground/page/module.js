// The host of the WebAssembly module; `src/host.rs` is the other side.

/** A short write counts as this many bytes of output, since each is a message to the page. */
const LEAST_WRITE = 16;
const MAX_OUTPUT = 1 << 20;

/** Memory is never given back, so an instance that has grown beyond this is not used again. */
const MAX_KEPT_MEMORY = 1 << 30;

/** Thrown through the module to end a request early, with the reply. */
class Interruption {
  constructor(reply) {
    this.reply = reply;
  }
}

const encode = (text) => new TextEncoder().encode(text);

/** The instance, and what its imports know of the request that it is serving. */
let instance, current;

const bytesAt = (start, size) => new Uint8Array(instance.exports.memory.buffer, start >>> 0, size >>> 0);
const textAt = (start, size) => new TextDecoder().decode(bytesAt(start, size));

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
    current.ready = current.files.get(textAt(start, size).replace(/^(\.\/)+/, ""));
    return current.ready?.length ?? -1;
  },
  write_file(name, nameSize, start, size) {
    const file = { name: textAt(name, nameSize), bytes: bytesAt(start, size).slice() };
    current.files.set(file.name, file.bytes);
    current.tell({ file });
  },
  read_input(start, size) {
    if (!size) return 0;
    if (!current.line.length) {
      if (!current.typed.length) throw new Interruption({ needsInput: true });
      current.line = encode(current.typed.shift());
      current.tell({ written: { descriptor: 0, bytes: current.line } });
    }
    const part = current.line.subarray(0, size >>> 0);
    bytesAt(start, part.length).set(part);
    current.line = current.line.subarray(part.length);
    return part.length;
  },
  write_output(descriptor, start, size) {
    const bytes = bytesAt(start, size).slice(0, MAX_OUTPUT - current.written);
    current.tell({ written: { descriptor, bytes } });
    current.written += Math.max(size >>> 0, LEAST_WRITE);
    if (current.written > MAX_OUTPUT) throw new Interruption({ failure: "stopped: too much output for the page" });
  },
  reply: (start, size) => (current.reply = JSON.parse(textAt(start, size))),
};

/**
 * Serves one request. `typed` holds the lines that the terminal gives, where an empty one ends the
 * input. `tell` hears of each write to the terminal or to a file.
 */
export function serve(module, { files = [], cache = [], typed = [], ...request }, tell) {
  const ready = encode(JSON.stringify({ ...request, names: files.map(({ name }) => name) }));
  const contents = new Map([...cache, ...files.map(({ name, text }) => [name, encode(text)])]);
  current = { ready, files: contents, typed: [...typed], line: [], written: 0, tell };
  try {
    if (!instance) {
      instance = new WebAssembly.Instance(module, { host });
      instance.exports.start();
    }
    instance.exports.serve(ready.length);
    if (instance.exports.memory.buffer.byteLength > MAX_KEPT_MEMORY) instance = undefined;
    return current.reply;
  } catch (error) {
    instance = undefined;
    if (error instanceof Interruption) return error.reply;
    // A panic has replied before its trap.
    return current.reply ?? { failure: `stopped: the browser has run out of memory or stack (${error.message})` };
  }
}
