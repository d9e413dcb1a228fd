// The pane that shows input sections merging into sections, those into segments, and the memory map.

import { index, load } from "#data";
import { counted, div, hex, span } from "#dom";

const PAGE = 4096;

/** @typedef {NonNullable<Executable["sections"]>[0]} Section */

/** @type {(className: string, name: string, ...facts: (string | false)[]) => HTMLElement} */
const box = (className, name, ...facts) =>
  div(
    `box ${className}`,
    span("box-name", name),
    facts.map((fact) => fact && span("faint", fact)),
  );

/** @type {(parts: HTMLElement[], whole: HTMLElement) => HTMLElement} */
const merge = (parts, whole) => div("merge", div("parts", parts), div(parts.length ? "funnel" : "gap"), whole);

/** @param {number} size */
const bytes = (size) => counted(size, "byte");

/**
 * @param {Section} section
 * @param {Executable} executable
 */
function drawSection({ name, address, size }, { inputs = [] }) {
  /** @type {{ name: string, from: string, size: number, count: number }[]} */
  const groups = [];
  for (const input of inputs) {
    // Zeroed thread-local data takes no room in the file, and so shares its addresses with what follows.
    const isWithin = address <= input.address && input.address < address + size;
    if (!isWithin || input.section.startsWith(".tbss") !== name.startsWith(".tbss")) continue;
    const [from, last] = [input.in_library ? "the C library" : input.file, groups.at(-1)];
    if (last?.from === from) [last.size, last.count] = [last.size + input.size, last.count + 1];
    else groups.push({ name: input.section, from, size: input.size, count: 1 });
  }
  const parts = groups.map(({ name, from, size, count }) =>
    box(from === "the C library" ? "folded" : "", from, count > 1 ? counted(count, "section") : name, bytes(size)),
  );
  return merge(parts, box("", name, hex(address), bytes(size)));
}

/**
 * @param {Segment} segment
 * @param {Process} process
 * @param {HTMLElement[]} sections
 */
function drawSegment({ name, start, end, permissions, file, file_offset, file_size }, process, sections) {
  const pages = [Math.floor(start / PAGE), Math.ceil(end / PAGE)];
  const range = pages.map((page) => hex(page * PAGE)).join(" – ");
  const mapped = box("mapped", `${name}  ${permissions}`, range, counted(pages[1] - pages[0], "page"));
  const zeros = end - start - file_size;
  const facts = [`${bytes(file_size)} from offset ${hex(file_offset)}`, zeros > 0 && `then ${counted(zeros, "zero")}`];
  const parts =
    file === null ? [] : [merge(sections, box("segment", file ? process.files[file].name : name, ...facts))];
  if (name === "stack") {
    const items = process.stack.map(({ address, name, value }) =>
      div("", span("faint", hex(address)), span("label", name), span("", value)),
    );
    parts.push(div("box first-stack", span("box-name", "the first stack, from the stack pointer up"), div("", items)));
  }
  const drawn = merge(parts, mapped);
  drawn.classList.add(name === "stack" ? "stack" : permissions.includes("x") ? "runs" : "holds");
  return drawn;
}

/** @returns {Promise<Pane>} */
export async function memoryPane() {
  /** @type {[Executable, Process | null]} */
  const [executable, process] = [
    await load(Number(index.executable)),
    index.process === null ? null : await load(index.process),
  ];
  const sections = (executable.sections ?? []).filter(({ flags, size }) => flags.includes("a") && size > 0);
  const draw = (/** @type {Section} */ section) => drawSection(section, executable);
  /** @type {[number, HTMLElement][]} */
  let regions = sections.map((section) => [section.address, draw(section)]);
  const headings = ["input sections", "sections"];
  if (process) {
    regions = process.segments.map((segment) => {
      const isWithin = (/** @type {Section} */ { address }) =>
        segment.file === 0 && segment.start <= address + index.bias && address + index.bias < segment.end;
      return [segment.start, drawSegment(segment, process, sections.filter(isWithin).map(draw))];
    });
    const { heap_start: heap, mappings_top: top } = process;
    regions.push([heap, merge([], box("mapped growing", "heap", `grows up from ${hex(heap)}`))]);
    if (top > heap) regions.push([top - 1, merge([], box("mapped growing", "mappings", `grow down from ${hex(top)}`))]);
    headings.push("segments of the file", "memory map");
  }
  regions.sort((first, second) => first[0] - second[0]);
  const map = div(
    "map",
    div(
      "headings",
      headings.map((text) => span("", text)),
    ),
    regions.map((region) => region[1]),
  );
  const body = div("address-space code", map);
  body.tabIndex = 0;
  const controls = [span("faint", "low addresses first")];
  return { title: span("", "memory"), controls, body, needs: () => ["memory"], renew: memoryPane };
}
