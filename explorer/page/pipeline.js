// The pane that draws instructions passing through the five stages of the processor, cycle by cycle.

import { index } from "#data";
import { counted, div, fill, grouped, hex, onListKeys, span, styled } from "#dom";
import { coloured } from "#lines";
import { open, position, recorder, steps, stretch } from "#recording";
import { controls, moveBy, moveTo } from "#stepping";

const STAGES = /** @type {const} */ ([
  ["fetch", "F"],
  ["decode", "D"],
  ["execute", "X"],
  ["memory", "M"],
  ["write_back", "W"],
]);

/** How many instructions are drawn, and how many of those are before the present one at first. */
const [WINDOW, LEAD] = [26, 2];

/** The most cycles that the ruler numbers; a miss in a cache can take thousands. */
const MOST_TICKS = 1000;

/** @type {(cause: string) => string} */
const spelled = (cause) => cause.replaceAll("_", "-");

/**
 * @param {string} title
 * @param {number} instructions
 * @param {number} cycles
 * @param {Record<string, number>} stalls
 */
function drawTotals(title, instructions, cycles, stalls) {
  const causes = Object.entries(stalls)
    .filter(([, lost]) => lost > 0)
    .sort((first, second) => second[1] - first[1]);
  return div(
    "totals",
    span("lead", `${title}: CPI ${(cycles / instructions).toFixed(2)}`),
    span("faint", `${counted(cycles, "cycle")} for ${counted(instructions, "instruction")}`),
    causes.map(([cause, lost]) => span("badge", `${spelled(cause)} ${grouped(lost)}`)),
  );
}

function totals() {
  /** @type {Record<string, number>} */
  const stalls = {};
  for (const step of steps) {
    for (const [cause, lost] of Object.entries(step.stalls ?? {})) stalls[cause] = (stalls[cause] ?? 0) + lost;
  }
  const recorded = Number(steps.at(-1)?.stages?.at(-1)) + 1 - Number(steps[0].stages?.[0]);
  const { instructions, cycles, timing } = index.outcome;
  const isTimed = cycles && instructions;
  const isAllRecorded = !recorder && instructions === steps.length;
  return [
    isTimed && isAllRecorded ? null : drawTotals("Recorded steps", steps.length, recorded, stalls),
    isTimed ? drawTotals("Whole run", instructions, cycles, timing?.stalls ?? {}) : null,
  ];
}

/**
 * The cycles that a step is to blame for. The recording gives a jump's to the instruction that it delays.
 * @param {number} number
 */
function penalties(number) {
  const [own, next] = [number, number + 1].map((step) => Object.entries(steps[step]?.stalls ?? {}));
  const isOfJump = (/** @type {[string, number]} */ [cause]) => cause === "branch" || cause === "ret";
  return [...own.filter((stall) => !isOfJump(stall)), ...next.filter(isOfJump)];
}

/**
 * @param {number} number
 * @param {number} firstCycle
 */
function drawPassage(number, firstCycle) {
  const { address, text, stages } = steps[number];
  const cells = !stages
    ? []
    : STAGES.flatMap(([name, letter], order) => {
        const cycles = order + 1 < STAGES.length ? stages[order + 1] - stages[order] : 1;
        return [
          span(`cell ${name}`, letter),
          cycles > 1 && styled(span(`cell held ${name}`), { "--cycles": cycles - 1 }),
        ];
      });
  const lost = penalties(number)
    .map(([cause, cycles]) => `${spelled(cause)} +${cycles}`)
    .join(", ");
  const row = div(
    number === position ? "passage current" : "passage",
    span("instruction", span("faint", hex(address)), coloured(text, "assembly")),
    styled(span("cell"), { "--cycles": (stages?.[0] ?? firstCycle) - firstCycle }),
    cells,
    span("lost", lost),
  );
  row.onclick = () => moveTo(number);
  return row;
}

/** @returns {Pane} */
export function pipelinePane() {
  const [sums, chart] = [div(""), div("chart code")];
  let first = -Infinity;
  /** @type {typeof steps | undefined} */
  let drawnSteps;
  function update() {
    if (!stretch) return void open();
    if (!steps.length) return;
    if (drawnSteps !== steps) {
      [drawnSteps, first] = [steps, -Infinity];
      fill(sums, totals());
    }
    if (position < first || position >= first + WINDOW - LEAD) {
      first = Math.max(0, Math.min(position, steps.length - 1) - LEAD);
    }
    const shown = [...steps.slice(first, first + WINDOW).keys()].map((offset) => first + offset);
    const [start, end] = [steps[first].stages?.[0] ?? 0, steps[shown[shown.length - 1]].stages?.at(-1) ?? 0];
    const ticks = Array.from({ length: Math.min(end + 1 - start, MOST_TICKS) }, (_, offset) =>
      span("cell", (start + offset) % 5 === 0 && String(start + offset)),
    );
    const ruler = div("passage ruler", span("instruction", "cycle"), ticks);
    fill(
      chart,
      div(
        "",
        ruler,
        shown.map((number) => drawPassage(number, start)),
      ),
    );
    chart.querySelector(".current .write_back")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  onListKeys(chart, moveBy);
  chart.ariaLabel = "Pipeline diagram";
  const keys = STAGES.map(([name, letter]) => span("", span(`cell ${name}`, letter), spelled(name)));
  const legend = div("legend", keys, span("", span("cell held decode"), "held in the stage"));
  return {
    title: span("", "pipeline"),
    controls: controls(),
    body: div("pipeline", sums, chart, legend),
    follow: update,
    renew: pipelinePane,
  };
}
