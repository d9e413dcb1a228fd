// Stepping and breakpoints. The explorer's views do the stepping; this keeps the editor and the terminal with them.

import * as terminal from "./terminal.js";

/** @import { Column } from "./column.js" */

export class Debugger {
  #editor;
  #requestFor;
  /** The column whose program is being stepped through. @type {Column | null} */
  #column = null;
  /** The lines that have been typed for that. @type {string[]} */
  #lines = [];
  /** The number of the step for which the terminal shows the output. @type {number | null} */
  #shown = null;
  /** Counts what has happened, so that an answer that comes too late can be told. */
  #turn = 0;

  /**
   * `requestFor` makes the request that runs a column's choice.
   * @param {import("./editor.js").Editor} editor
   * @param {(choice: Choice) => RunQuery} requestFor
   */
  constructor(editor, requestFor) {
    this.#editor = editor;
    this.#requestFor = requestFor;
  }

  /** All the input so far. @param {Column} column */
  typed(column) {
    return [...this.#requestFor(column.choice).typed, ...this.#lines];
  }

  end() {
    if (this.#column) terminal.stop();
    [this.#column, this.#lines, this.#shown] = [null, [], null];
    this.#turn += 1;
    this.#editor.showCurrent(null);
  }

  /** Runs from the top to the first breakpoint. @param {Column} column */
  restart(column) {
    this.end();
    return this.move(column, "continue");
  }

  /** `command` is the id of a button. @param {Column} first @param {string} command */
  async move(first, command) {
    const [isStart, column] = [!this.#column, (this.#column ??= first)];
    if (isStart) terminal.stop();
    terminal.setState(terminal.RUNNING, { canStop: true });
    const [isCurrent, views] = await Promise.all([column.isCurrent, column.views]);
    if (column !== this.#column) return;
    if (isCurrent && views.canStep()) return views.move(command, this.#editor.breakpoints, isStart);
    this.end();
    terminal.setState(isCurrent ? "only a simulated program can be stepped through" : "the program has errors");
  }

  /** Hears of a move in a column's views, whoever asked for it. @param {Column} column @param {Where} where */
  async follow(column, { number, line, isAtEnd, waits, isQuietSince }) {
    const turn = ++this.#turn;
    if (column !== this.#column) this.#shown = null;
    this.#column = column;
    this.#editor.showCurrent(line);
    if (isAtEnd || this.#shown === null || !isQuietSince(this.#shown)) {
      this.#shown = null;
      const request = { ...this.#requestFor(column.choice), typed: this.typed(column) };
      if (!(await terminal.replay(request, isAtEnd ? undefined : number)) || turn !== this.#turn) return;
    }
    this.#shown = isAtEnd ? null : number;
    if (isAtEnd && !waits) return;
    /** @param {string} text */
    const onLine = async (text) => {
      this.#lines.push(text);
      terminal.setState(terminal.RUNNING, { canStop: true });
      (await column.views).resume();
    };
    if (isAtEnd) return terminal.setState("waiting for input", { onLine });
    const place = line ? ` at ${line.name}:${line.row + 1},` : "";
    terminal.setState(`paused${place} after ${terminal.describe({ instructions: number })}`, { canStop: true });
  }
}
