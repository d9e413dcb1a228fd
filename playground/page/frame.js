// Runs in a column's frame, in the place of the explorer's `main.js`.

import { files, index, loadLines } from "../../explorer/page/data.js";
import { setCut } from "../../explorer/page/inspector.js";
import { needs, showSteps } from "../../explorer/page/navigation.js";
import * as recording from "../../explorer/page/recording.js";
import { show } from "../../explorer/page/shell.js";
import * as stepping from "../../explorer/page/stepping.js";

/**
 * Y86-64 counts only the lines that ran, so there the text must tell which have code.
 * @param {Line} line
 * @param {string} kind
 */
const hasCode = ({ count, text }, kind) =>
  count !== undefined || (kind === "y86-source" && /^\s*(\w+:)?\s*[a-z]+\b(?!:)/.test(text));

/**
 * As in other debuggers, a breakpoint on a line without code is for the next line that has some.
 * @param {FileRow[]} breakpoints
 * @returns {Promise<[number, number][]>}
 */
async function rowsOf(breakpoints) {
  const rows = breakpoints.map(async ({ name, row }) => {
    const sheet = files.find(({ label }) => label === name);
    if (sheet?.file === undefined) return [];
    const lines = (await Promise.all(sheet.listing.chunks.map(({ stored }) => loadLines(stored)))).flat();
    const found = lines.findIndex((line, number) => number >= row && hasCode(line, sheet.kind));
    return found < 0 ? [] : [/** @type {[number, number]} */ ([sheet.file, found])];
  });
  return (await Promise.all(rows)).flat();
}

/** @type {Views["move"]} */
async function move(command, breakpoints, isStart) {
  const rows = await rowsOf(breakpoints);
  if (isStart) recording.renewRecording(false);
  const shown = showSteps(isStart, false);
  /** @type {Record<string, (rows: [number, number][]) => unknown>} */
  const moves = {
    step: stepping.stepInto,
    over: stepping.stepOver,
    out: stepping.stepOut,
    instruction: () => stepping.moveBy(1),
    continue: () => stepping.goOn(rows, isStart),
  };
  // The first step is onto the program's first line.
  const stay = () => stepping.moveBy(0);
  await Promise.all([shown, (isStart && command !== "continue" ? stay : moves[command])(rows)]);
}

/** @returns {Where} */
function where() {
  const { steps, position, stretch } = recording;
  const place = recording.currentPlace();
  const { first = 0, waits } = stretch?.recording ?? {};
  return {
    number: recording.now(),
    line: place ? { name: index.files[place[0]].name, row: place[1] } : null,
    isAtEnd: position === steps.length && recording.reachesEnd(),
    waits,
    /** Whether the program is sure to have written nothing between that step and this. */
    isQuietSince(number) {
      const [start, end] = [number - first, position].sort((one, other) => one - other);
      return start >= 0 && end <= steps.length && !steps.slice(start, end).some(({ text }) => text === "ecall");
    },
  };
}

/** `record` runs the program for a recording, and `onMove` hears where each move has led. */
window.connect = (record, onMove) => {
  recording.setRecorder(record);
  stepping.onMove(() => onMove(where()));
  return {
    show(bytes, sizes, { isSameProgram, isCut }) {
      let end = 0;
      const blobs = sizes.map((size) => bytes.subarray(end, (end += size)));
      if (!isSameProgram) stepping.cancel();
      setCut(isCut);
      return show({ count: blobs.length, read: (blob) => blobs[blob] }, { isSameProgram });
    },
    needs,
    move,
    canStep: recording.canStep,
    cancel: stepping.cancel,
    resume: stepping.resume,
  };
};
