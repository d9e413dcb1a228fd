// Decodes the payload, a blob at a time and only when asked.

import { byId } from "#dom";

const encoded = (byId("payload").textContent ?? "").split("\n");

/** @type {Map<BlobNumber, Promise<any>>} */
const decoded = new Map();

/** @param {BlobNumber} blob */
export function load(blob) {
  let value = decoded.get(blob);
  if (!value) {
    const bytes = Uint8Array.from(atob(encoded[blob]), (letter) => letter.charCodeAt(0));
    value = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
    decoded.set(blob, value);
  }
  return value;
}

/** @type {Index} */
export const index = await load(encoded.length - 1);

/** @param {Listing} listing */
function starts(listing) {
  let row = 0;
  return [0, ...listing.chunks.map((chunk) => (row += chunk.lines))];
}

/** A header counts as the kind of the first source file. */
const headerKind = index.branches.find((branch) => branch.source !== null)?.kind ?? "source";

const hasManyInputs = index.branches.filter((branch) => branch.input !== null).length > 1;

/** @type {Sheet[]} */
export const files = index.files.map(({ name, listing }, file) => {
  const branch = index.branches.find((branch) => branch.source === file) ?? null;
  return {
    kind: branch?.kind ?? headerKind,
    label: name,
    listing,
    starts: starts(listing),
    file,
    branch,
    isLast: true,
  };
});

/** @type {Sheet[]} */
export const forms = index.texts.map(({ kind, listing, after, branch: number }, position) => {
  const [branch, next] = [index.branches[number], index.texts[position + 1]];
  const when = after === null ? "as given" : `after ${branch.runs[after].pass}`;
  const label = hasManyInputs && branch.input ? `${branch.input}, ${when}` : when;
  const isLast = next?.branch !== number || next.kind !== kind;
  return { kind, label, listing, starts: starts(listing), file: null, branch, isLast };
});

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
