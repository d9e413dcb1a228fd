// The strip at the foot of the page, which tells about the selection.

import { drawBits } from "#bits";
import { describePlace, index } from "#data";
import { byId, counted, div, fill, hex, span } from "#dom";
import { coloured } from "#lines";
import { selected } from "#selection";

function summary() {
  const { exit_code: status, instructions, problem } = index.outcome;
  const facts = [index.target, status !== null && `exit status ${status}`];
  facts.push(instructions !== null && counted(instructions, "instruction"));
  return div(
    "facts",
    div("lead", "Select a line, a token, a node or an instruction to see its counterparts in every stage."),
    div("faint", facts.filter(Boolean).join(" · ")),
    status !== null &&
      instructions === null &&
      div("faint", "The program ran outside the simulator, so there are no counts, steps or first stack to show."),
    problem && div("problem", problem),
    index.lost_output && div("faint", index.lost_output),
  );
}

/** @param {Link} link */
function facts({ places: [place, spelling], line, address, width, isSource }) {
  const column = place && width !== Infinity ? `:${place[2] + 1}` : "";
  const isInstruction = !isSource && line && (line.bits || line.count !== undefined);
  const ran =
    line?.count !== undefined &&
    (isSource
      ? `${counted(line.count, "instruction")} ran on this line`
      : `ran ${line.estimate ? "about " : ""}${counted(line.count, "time")}`);
  const details = [address !== undefined && `at ${hex(address)}`, line?.bits && `encoded as ${line.bits}`, ran];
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
  const words = link?.line?.bits?.split(" ") ?? [];
  const drawn = (await Promise.all(words.map((word) => drawBits(word)))).filter(Boolean);
  if (link === selected)
    fill(byId("inspector"), link ? facts(link) : summary(), drawn.length > 0 && div("words", drawn));
}
