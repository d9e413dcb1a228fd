// The editor's gutter of breakpoints, and its mark on the line that runs next.

import { RangeSet, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, gutter, GutterMarker } from "@codemirror/view";

const dot = new (class extends GutterMarker {
  toDOM() {
    return document.createTextNode("●");
  }
})();

/** @type {import("@codemirror/state").StateEffectType<number>} */
const toggling = StateEffect.define();
/** @type {import("@codemirror/state").StateEffectType<import("@codemirror/view").DecorationSet>} */
const moving = StateEffect.define();

/** The offset of each breakpoint's line. They follow their lines through edits. */
const breakpoints = StateField.define({
  create: () => /** @type {number[]} */ ([]),
  update(offsets, { changes, effects, newDoc }) {
    const moved = new Set(offsets.map((offset) => newDoc.lineAt(changes.mapPos(offset, 1)).from));
    for (const { value } of effects.filter((effect) => effect.is(toggling))) if (!moved.delete(value)) moved.add(value);
    return [...moved].sort((first, second) => first - second);
  },
});

const currentLine = StateField.define({
  create: () => Decoration.none,
  update: (marks, { changes, effects }) => effects.find((effect) => effect.is(moving))?.value ?? marks.map(changes),
  provide: (field) => EditorView.decorations.from(field),
});

/** @param {EditorView} view @param {number} offset */
export function toggleBreakpoint(view, offset) {
  view.dispatch({ effects: toggling.of(view.state.doc.lineAt(offset).from) });
  return true;
}

/** @param {import("@codemirror/state").EditorState} state */
export const breakpointRows = (state) => state.field(breakpoints).map((offset) => state.doc.lineAt(offset).number - 1);

/** Marks a row and scrolls to it, or with `null` marks none. @param {EditorView} view @param {number | null} row */
export function setCurrentRow(view, row) {
  if (row === null || row >= view.state.doc.lines) return view.dispatch({ effects: moving.of(Decoration.none) });
  const { from } = view.state.doc.line(row + 1);
  const marks = Decoration.set(Decoration.line({ class: "next" }).range(from));
  view.dispatch({ effects: [moving.of(marks), EditorView.scrollIntoView(from, { yMargin: 40 })] });
}

export const debugging = [
  breakpoints,
  currentLine,
  gutter({
    class: "breakpoints",
    renderEmptyElements: true,
    markers: ({ state }) => RangeSet.of(state.field(breakpoints).map((offset) => dot.range(offset))),
    domEventHandlers: { mousedown: (view, line) => toggleBreakpoint(view, line.from) },
  }),
];
