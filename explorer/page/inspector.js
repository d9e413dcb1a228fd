// The strip at the foot of the page, which tells about the selection.

import { drawBits } from "#bits";
import { describePlace, index, wordsOf } from "#data";
import { byId, counted, div, fill, hex, span } from "#dom";
import { coloured } from "#lines";
import { selected } from "#selection";

/** Whether the run was ended for the sake of the views, and not by any fault of its own. */
let isCut = false;

/** @param {boolean} given */
export const setCut = (given) => (isCut = given);

function summary() {
  const { exit_code: status, instructions, problem } = index.outcome;
  const facts = [index.target, status !== null && !isCut && `exit status ${status}`];
  facts.push(instructions !== null && counted(instructions, "instruction"));
  if (isCut) facts.push("the counts are of the run so far");
  return div(
    "facts",
    div("lead", "Select a line, a token, a node or an instruction to see its counterparts in every stage."),
    div("faint", facts.filter(Boolean).join(" · ")),
    status !== null &&
      instructions === null &&
      div("faint", "The program ran outside the simulator, so there are no counts, steps or first stack to show."),
    !isCut && problem && div("problem", problem),
    !isCut && index.lost_output && div("faint", index.lost_output),
  );
}

/**
 * @param {Link} link
 * @param {string | undefined} bits
 */
function facts({ places: [place, spelling], line, address, width, isSource }, bits) {
  const column = place && width !== Infinity ? `:${place[2] + 1}` : "";
  const isInstruction = !isSource && line && (bits || line.count !== undefined);
  const ran =
    line?.count !== undefined &&
    (isSource
      ? `${counted(line.count, "instruction")} ran on this line`
      : `ran ${line.estimate ? "about " : ""}${counted(line.count, "time")}`);
  const details = [address !== undefined && `at ${hex(address)}`, bits && `encoded as ${bits}`, ran];
  return div(
    "facts",
    div(
      "lead",
      place ? describePlace(place) + column : "No source line",
      spelling && spelling[1] !== place[1] && span("faint", ` from the macro at ${describePlace(spelling)}`),
    ),
    isInstruction &&
      div(
        "code",
        coloured(line.text.replace(/^ {4}[\da-f]{4,} +([\da-f]{4,} |([\da-f]{2} )+)?/, "").trim(), "assembly"),
      ),
    div("faint", details.filter(Boolean).join(" · ")),
  );
}

/**
 * Shows a message until the selection changes.
 * @param {string} message
 */
export function announce(message) {
  byId("notice").textContent = message;
}

export async function inspect() {
  const link = selected;
  announce("");
  const bits = link?.line && (await wordsOf(link.line));
  const words = bits ? bits.split(" ") : [];
  const drawn = (await Promise.all(words.map((word) => drawBits(word)))).filter(Boolean);
  if (link === selected)
    fill(byId("inspector"), link ? facts(link, bits) : summary(), drawn.length > 0 && div("words", drawn));
}
