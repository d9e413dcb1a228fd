// Finds the functions of a form, and the blocks and edges of each, in its text.

import { files, forms, index, loadLines } from "#data";

/**
 * @typedef {object} Graph
 * @property {Line[][]} blocks in each, only a heading is not indented
 * @property {number[][]} successors for a branch, the one that it takes comes first
 */

/** @typedef {{ name: string, holds: (row: number) => boolean, graph: () => Graph | Promise<Graph> }} Routine */

/** @param {Sheet} form */
const hasFunctions = (form) => form.listing.chunks.some((chunk) => chunk.function !== null);

/** @param {Sheet} form */
const isCompiled = (form) => hasFunctions(form) || (index.only !== null && /\bir$/.test(form.kind));

/** The forms that have a graph: IR, and then assembly that was written by hand. */
export function flowForms() {
  const compiled = forms.filter(isCompiled);
  const isByHand = (/** @type {Sheet} */ form) =>
    form.kind === "assembly" && form.isLast && !compiled.some((it) => it.branch === form.branch);
  return [...compiled, ...forms.filter(isByHand), ...files.filter((file) => file.kind === "y86-source")];
}

/**
 * The blocks of a function in IR. The first has no label, so it is headed by the function's own first line.
 * @param {Line[]} lines
 * @param {string} kind
 */
function graphOfIr(lines, kind) {
  /** @type {Line[][]} */
  const blocks = [];
  for (const line of lines.slice(0, -1)) {
    if (line.text.startsWith(" ")) blocks[blocks.length - 1].push(line);
    else blocks.push([line]);
  }
  const numbers = new Map(blocks.map(([label], number) => [number ? /\bb\d+/.exec(label.text)?.[0] : "b0", number]));
  const successors = blocks.map((block) => {
    // The cases of a switch are indented further than its first line.
    const terminator = block.slice(block.findLastIndex((line) => !line.text.startsWith("    ")));
    const text = terminator.map((line) => line.text).join(" ");
    const targets = kind === "machine-ir" ? (text.split(" -> ")[1] ?? "") : text;
    const names = new Set(targets.match(/(?<![\w%@$.])b\d+\b/g));
    return [...names].flatMap((name) => numbers.get(name) ?? []);
  });
  return { blocks, successors };
}

/**
 * What an instruction of RISC-V, x86-64 or Y86-64 does to the flow of control. The first that matches holds.
 * @type {["jump" | "call" | "branch", RegExp][]}
 */
const TRANSFERS = [
  [
    "jump",
    /^(c\.|rep[a-z]*;? +|notrack +)?(j|jr|jmpq?|jump|tail|[ms]?retq?|halt|hlt|ud2|unimp)(\s|$)|^jalr?\s+(zero|x0)\b/,
  ],
  ["call", /^(c\.)?(jalr?|callq?)\s/],
  ["branch", /^(c\.)?(b(eq|ne|lt|ge|gt|le)[uz]?|j[a-z]+|loop[a-z]*)\s/],
];

/** @typedef {{ labels: string[], lines: Line[], top: number, bottom: number, exit?: string, target?: string }} Block */

/**
 * Cuts assembly before each label and after each branch or jump. Labels of data are left out.
 * @param {Line[]} lines
 */
function cutIntoBlocks(lines) {
  /** @type {Block[]} */
  const blocks = [];
  /** The labels at which a function starts. */
  const entries = new Set();
  /** @type {string[]} */
  let labels = [];
  /** The row at which the labels that wait for an instruction begin. */
  let top = 0;
  lines.forEach((line, row) => {
    const [, head, rest] = /** @type {string[]} */ (
      /^((?:\s*[^\s:#]+:)*)([^#]*)/.exec(line.text.replace(/\/\*.*?(\*\/|$)/g, ""))
    );
    const statement = rest.trim();
    const operand = statement.slice(statement.search(/[^\s,]*$/)).replace(/@plt$/i, "");
    if (!labels.length) top = row;
    labels.push(...(head.match(/[^\s:]+/g) ?? []));
    if (/^\.globa?l\s/.test(statement)) entries.add(operand);
    if (/^\.(byte|half|short|word|long|dword|quad|float|double|string|asci[iz]|zero|space)\b/.test(statement))
      labels = [];
    if (!statement || statement.startsWith(".") || /^\S+\s*=/.test(statement)) return;
    if (labels.length || !blocks.length || blocks[blocks.length - 1].exit) {
      blocks.push({ labels, lines: labels.length ? [{ text: `${labels.join(": ")}:` }] : [], top, bottom: row });
      labels = [];
    }
    const [block, transfer] = [blocks[blocks.length - 1], TRANSFERS.find(([, it]) => it.test(statement))?.[0]];
    block.lines.push({ ...line, text: `  ${statement}`, spans: line.spans?.slice(-1) });
    block.bottom = row;
    if (transfer === "call") entries.add(operand);
    else if (transfer) [block.exit, block.target] = [transfer, operand];
  });
  return { blocks, entries };
}

/**
 * A function is what can be reached from a label that is called or global, short of the next such label. What is
 * left over, such as the targets of a table, makes functions of its own.
 * @param {Line[]} lines
 * @returns {Routine[]}
 */
function routinesOfAssembly(lines) {
  const { blocks, entries } = cutIntoBlocks(lines);
  const numbers = new Map(blocks.flatMap(({ labels }, number) => labels.map((label) => [label, number])));
  const entryOf = (/** @type {number} */ number) => blocks[number].labels.find((label) => entries.has(label));
  /** @type {(number: number, start: number) => number[]} */
  const successorsOf = (number, start) => {
    const { exit, target = "" } = blocks[number];
    const all = new Set([numbers.get(target) ?? -1, exit === "jump" ? -1 : number + 1]);
    return [...all].filter((next) => blocks[next] && (next === start || !entryOf(next)));
  };
  const placed = new Set();
  return [...blocks.keys()].flatMap((start) => {
    if (placed.has(start)) return [];
    const members = new Set([start]);
    for (const member of members) {
      placed.add(member);
      for (const next of successorsOf(member, start)) members.add(next);
    }
    const order = [...members];
    const positions = new Map(order.map((member, position) => [member, position]));
    return {
      name: entryOf(start) ?? blocks[start].labels[0] ?? (start ? `unreachable ${start}` : "start"),
      holds: (/** @type {number} */ row) =>
        order.some((member) => blocks[member].top <= row && row <= blocks[member].bottom),
      graph: () => ({
        blocks: order.map((member) => blocks[member].lines),
        successors: order.map((member) => successorsOf(member, start).map((next) => Number(positions.get(next)))),
      }),
    };
  });
}

/**
 * @param {Sheet} form
 * @returns {Promise<Routine[]>}
 */
async function findRoutines(form) {
  const { listing, starts, kind, file } = form;
  if (hasFunctions(form)) {
    return listing.chunks.flatMap(({ function: name, stored }, chunk) => {
      const holds = (/** @type {number} */ row) => starts[chunk] <= row && row < starts[chunk + 1];
      return name === null ? [] : { name, holds, graph: async () => graphOfIr(await loadLines(stored), kind) };
    });
  }
  /** @type {Line[]} */
  const lines = (await Promise.all(listing.chunks.map(({ stored }) => loadLines(stored)))).flat();
  // The lines of a source file are their own places.
  return routinesOfAssembly(
    file === null ? lines : lines.map((line, row) => ({ ...line, spans: [[0, [[file, row, 0]]]] })),
  );
}

/** @type {WeakMap<Sheet, Promise<Routine[]>>} */
const found = new WeakMap();

/** @param {Sheet} form */
export function routinesOf(form) {
  const routines = found.get(form) ?? findRoutines(form);
  found.set(form, routines);
  return routines;
}
