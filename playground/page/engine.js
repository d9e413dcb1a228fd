// callpipe on a worker, which can be stopped whatever it is doing.

import { byId } from "./dom.js";

/** Bytes from Base64, through a `DecompressionStream`. @param {string} base64 */
export function unpack(base64) {
  const bytes = Uint8Array.fromBase64?.(base64) ?? Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
}

const packed = byId("module");
const module = await WebAssembly.compile(await new Response(unpack(packed.textContent)).arrayBuffer());
packed.remove();

const script = URL.createObjectURL(new Blob([WORKER], { type: "text/javascript" }));

/** The members of the C library that have been compiled. They outlast each worker. @type {Member[]} */
const members = [];

export class Engine {
  /** @type {Worker | undefined} */
  #worker;
  /** @type {((reply: Reply | null) => void) | undefined} */
  #settle;
  /** How many of `members` the worker has been sent. */
  #sent = 0;

  /**
   * Gives the reply, or `null` if it is stopped. A new request stops the one before.
   * @param {Query} request
   * @param {(write: Write) => unknown} [onWrite]
   * @returns {Promise<Reply | null>}
   */
  ask(request, onWrite) {
    this.stop();
    const worker = (this.#worker ??= new Worker(script));
    return new Promise((resolve) => {
      this.#settle = (reply) => {
        this.#settle = undefined;
        resolve(reply);
      };
      worker.onerror = ({ message }) => this.stop({ failure: `the worker has failed: ${message}` });
      worker.onmessage = ({ data }) => {
        if (data.written) onWrite?.(data.written);
        else if (data.file) members.push(data.file);
        else this.#settle?.(data.reply);
      };
      worker.postMessage({ module, request: { ...request, members: members.slice(this.#sent) } });
      this.#sent = members.length;
    });
  }

  /** @param {Reply | null} reply */
  stop(reply = null) {
    if (!this.#settle || !this.#worker) return;
    this.#worker.onmessage = null;
    this.#worker.terminate();
    [this.#worker, this.#sent] = [undefined, 0];
    this.#settle(reply);
  }

  /** Ends the worker even if it is idle. */
  close() {
    this.stop();
    this.#worker?.terminate();
  }
}
