// Draws an instruction as its bit fields.

import { index, load } from "#data";
import { div, span } from "#dom";
import { stretch } from "#recording";

/**
 * @param {string} word the instruction, in hexadecimal
 * @param {string} [earlier] another of the same length; bits that differ from it stand out
 * @returns {Promise<HTMLElement | null>} nothing if the target cannot take it apart
 */
export async function drawBits(word, earlier = word) {
  const table = index.fields[parseInt(word, 16) % index.fields.length];
  /** @type {BitField[]} */
  const fields = stretch?.recording.fields[word] ?? (table === undefined ? [] : ((await load(table))[word] ?? []));
  if (!fields.length) return null;
  const [now, before] = [word, earlier].map((digits) =>
    parseInt(digits, 16)
      .toString(2)
      .padStart(4 * word.length, "0"),
  );
  let taken = 0;
  return div(
    "fields",
    fields.map(([name, width, meaning]) => {
      const [first, high] = [taken, now.length - 1 - taken];
      const bits = [...now.slice(first, (taken += width))];
      const role = name.startsWith("imm") ? "immediate" : /^(opcode|funct)/.test(name) ? "operation" : "operand";
      return div(
        `field ${role}`,
        div("range", span("", String(high)), width > 1 && span("", String(high - width + 1))),
        div(
          "digits",
          bits.map((bit, offset) => span(bit === before[first + offset] ? "" : "patched", bit)),
        ),
        div("name", name),
        div("meaning", meaning || "\u00a0"),
      );
    }),
  );
}
