// The data of the run that is shown. It is decoded a piece at a time, and only when asked.

import { unpackLines } from "#unpack";

/** @type {Payload} */
let payload;

/** @type {Map<string, Promise<any>>} */
let decoded;

/** @type {Index} */
export let index;

/** @type {Sheet[]} */
export let files = [];

/** @type {Sheet[]} */
export let forms = [];

/** @type {<Value>(key: string, decode: () => Promise<Value>) => Promise<Value>} */
function once(key, decode) {
  const value = decoded.get(key) ?? decode();
  decoded.set(key, value);
  return value;
}

/**
 * The value of a blob of JSON.
 * @param {BlobNumber} blob
 */
export const load = (blob) =>
  once(`value ${blob}`, async () => JSON.parse(new TextDecoder().decode(await payload.read(blob))));

/** @param {Stored} stored */
export const loadLines = ([blob, position]) =>
  once(`lines ${blob} ${position}`, async () => {
    const bytes = await once(`bytes ${blob}`, async () => payload.read(blob));
    return unpackLines(bytes, position, (file) => index.files[file].name);
  });

/** @param {Listing} listing */
function starts(listing) {
  let row = 0;
  return [0, ...listing.chunks.map((chunk) => (row += chunk.lines))];
}

/** @param {Payload} next */
export async function open(next) {
  [payload, decoded] = [next, new Map()];
  index = await load(payload.count - 1);
  const { branches, texts } = index;
  // A header counts as the kind of the first source file.
  const headerKind = branches.find((branch) => branch.source !== null)?.kind ?? "source";
  files = index.files.map(({ name, listing }, file) => {
    const branch = branches.find((branch) => branch.source === file) ?? null;
    const kind = branch?.kind ?? headerKind;
    return { kind, label: name, listing, starts: starts(listing), file, branch, isLast: true };
  });
  const hasManyInputs = branches.filter((branch) => branch.input !== null).length > 1;
  forms = texts.map(({ kind, listing, after, branch: number }, position) => {
    const [branch, next] = [branches[number], texts[position + 1]];
    const when = after === null ? "as given" : `after ${branch.runs[after].pass}`;
    const label = hasManyInputs && branch.input ? `${branch.input}, ${when}` : when;
    const isLast = next?.branch !== number || next.kind !== kind;
    return { kind, label, listing, starts: starts(listing), file: null, branch, isLast };
  });
}

/**
 * The sheet that takes the place of one from an earlier run.
 * @param {Sheet} old
 */
export function successorOf(old) {
  if (old.file !== null) return files.find((file) => file.label === old.label) ?? files.at(0);
  const alike = forms.filter((form) => form.kind === old.kind && form.branch?.input === old.branch?.input);
  return (!old.isLast && alike.find((form) => form.label === old.label)) || (alike.at(-1) ?? sheetOf(old.kind));
}

/**
 * What the data must have for a pane to show a sheet; see `Index.only`.
 * @param {Sheet} sheet
 */
export const needsOf = ({ file, kind, isLast }) => (file !== null ? [] : isLast ? [kind] : [kind, "passes"]);

/**
 * The encodings of the instructions that a line is, or became in the executable.
 * @param {Line} line
 */
export async function wordsOf({ bits, address, instructions }) {
  if (bits || address === undefined) return bits;
  const chunks = forms.findLast((form) => form.kind === "executable")?.listing.chunks ?? [];
  const first = chunks.findIndex(({ addresses }) => addresses && addresses[0] <= address && address <= addresses[1]);
  const lines = await Promise.all(chunks.slice(first, first + 2).map(({ stored }) => loadLines(stored)));
  const words = lines.flat().filter((line) => line.bits && Number(line.address) >= address);
  return words
    .slice(0, instructions)
    .map((line) => line.bits)
    .join(" ");
}

/**
 * The sheet to show first of a kind.
 * @param {string} kind
 */
export const sheetOf = (kind) => [...files, ...forms].find((sheet) => sheet.kind === kind && sheet.isLast);

/** @param {Place} place */
export const describePlace = ([file, row]) => `${index.files[file].name}:${row + 1}`;

/**
 * The number of the branch's function that holds `place`, or -1.
 * @param {Branch} branch
 * @param {Place} place
 */
export function functionAt(branch, [file, row]) {
  let [found, foundRow] = [-1, -1];
  branch.functions.forEach(({ place }, number) => {
    if (place?.[0] === file && place[1] <= row && place[1] > foundRow) [found, foundRow] = [number, place[1]];
  });
  return found;
}
