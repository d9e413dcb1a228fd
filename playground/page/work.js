// The user's work: how it is kept in the browser and in links.
//
// A link has either all of a `Work` as JSON, deflated and in Base64, or `pipeline=NAME&source=PERCENT-ENCODED`.

import { announce } from "./dom.js";
import { unpack } from "./engine.js";

const KEY = "callpipe-playground";
export const MAX_BYTES = 4 << 20;

/** @param {string} name */
export const isFileName = (name) => /^[^/\\<>\0]+$/.test(name) && name !== "." && name !== "..";

/** The editor's offsets count a line's ending as one character. @param {string} text */
export const withPlainEndings = (text) => text.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");

/** The name for a source that comes without one, if the pipeline does not take C. */
const SOURCE_NAMES = new Map(Object.entries({ venus: "main.s", rars: "main.s", y86: "main.ys" }));

/** Takes only what belongs in the form, and throws if something is missing. @param {string} json @returns {Work} */
function parse(json) {
  /** @type {Work} */
  const given = JSON.parse(json);
  const work = {
    files: given.files.map(({ name, text }) => ({ name: String(name), text: withPlainEndings(String(text)) })),
    pipelines: given.pipelines.slice(0, 2).map(({ name, skip }) => ({ name: String(name), skip: skip.map(String) })),
    arguments: String(given.arguments),
    input: String(given.input),
  };
  const names = new Set(work.files.map(({ name }) => name).filter(isFileName));
  if (!names.size || names.size < work.files.length || !work.pipelines.length) throw new Error("it is incomplete");
  return work;
}

/** @param {Work} work */
export async function linkTo(work) {
  const packed = new Blob([JSON.stringify(work)]).stream().pipeThrough(new CompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(packed).arrayBuffer());
  return new URL(`#${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))}`, location.href).href;
}

/**
 * Unlike in a form's query, `+` is itself; and so is an `&` that starts no field.
 * @param {string} fragment
 * @returns {Work}
 */
function fromFields(fragment) {
  const fields = fragment.split(/&(?=pipeline=|source=)/).map((field) => /^(\w+)=(.*)/s.exec(field)?.slice(1) ?? []);
  const { pipeline = "full", source = "" } = Object.fromEntries(fields);
  const [name, text] = [pipeline, source].map(decodeURIComponent);
  if (text.length > MAX_BYTES) throw new Error("it is too large");
  const files = [{ name: SOURCE_NAMES.get(name) ?? "main.c", text: withPlainEndings(text) }];
  return { files, pipelines: [{ name, skip: [] }], arguments: "", input: "" };
}

async function fromLink() {
  if (/^#(pipeline|source)=/.test(location.hash)) return fromFields(location.hash.slice(1));
  let size = 0;
  /** @type {TransformerTransformCallback<Uint8Array, Uint8Array>} */
  const transform = (chunk, out) => ((size += chunk.length) > MAX_BYTES ? out.error(new Error()) : out.enqueue(chunk));
  const bytes = unpack(decodeURIComponent(location.hash.slice(1))).pipeThrough(new TransformStream({ transform }));
  return parse(await new Response(bytes).text());
}

/** Work from a link is kept in the address, so that it never replaces the reader's own. */
export let isFromLink = false;

/** What the link holds, or else this tab's last work, or else any tab's. */
export async function restore() {
  if (location.hash) {
    const work = await fromLink().catch(() => void announce("The link is damaged, or holds more than 4 MiB."));
    if ((isFromLink = Boolean(work))) return work;
  }
  try {
    return parse(sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY) ?? "");
  } catch {
    return undefined;
  }
}

/** Browsers ignore changes of the address that come too often. */
const LINK_PAUSE_MILLISECONDS = 100;

let keepings = 0;

/** @param {Work} work */
export async function keep(work) {
  const keeping = ++keepings;
  try {
    if (!isFromLink) {
      for (const storage of [sessionStorage, localStorage]) storage.setItem(KEY, JSON.stringify(work));
      return;
    }
    await new Promise((wake) => setTimeout(wake, LINK_PAUSE_MILLISECONDS));
    const link = keeping === keepings && (await linkTo(work));
    if (link && keeping === keepings) history.replaceState(null, "", link);
  } catch {
    announce("The browser will not keep this work. Save your files.");
  }
}
