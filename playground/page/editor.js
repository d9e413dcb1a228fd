// The editor and its tabs.

import { cpp } from "@codemirror/lang-cpp";
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { gas } from "@codemirror/legacy-modes/mode/gas";
import { toml } from "@codemirror/legacy-modes/mode/toml";
import { setDiagnostics } from "@codemirror/lint";
import { EditorState } from "@codemirror/state";
import { tags } from "@lezer/highlight";
import { basicSetup, EditorView } from "codemirror";

import { breakpointRows, debugging, setCurrentRow, toggleBreakpoint } from "./breakpoints.js";
import { byId, make } from "./dom.js";

/** The classes are those of the explorer's `theme.css`. */
const colours = HighlightStyle.define([
  { tag: tags.keyword, class: "keyword" },
  { tag: tags.typeName, class: "type" },
  { tag: tags.processingInstruction, class: "directive" },
  { tag: [tags.string, tags.character], class: "string" },
  { tag: tags.number, class: "number" },
  { tag: [tags.labelName, tags.tagName], class: "label" },
  { tag: tags.comment, class: "comment" },
]);

/** @param {string} name */
function languageOf(name) {
  if (/\.[ch]$/.test(name)) return cpp();
  if (/\.(s|S|asm|ys)$/.test(name)) return StreamLanguage.define(gas);
  return name.endsWith(".toml") ? StreamLanguage.define(toml) : [];
}

export class Editor {
  #view = new EditorView({ parent: byId("editor") });
  /** Each file's selection and history of edits. @type {WeakMap<WorkFile, EditorState>} */
  #states = new WeakMap();
  /** @type {WorkFile[]} */
  #files = [];
  /** @type {Problem[]} */
  #diagnostics = [];
  /** Where the program stands, if it is being stepped through. @type {FileRow | null} */
  #current = null;
  #onEdit;
  /** @type {WorkFile} */
  file = { name: "", text: "" };

  /** @param {() => void} onEdit */
  constructor(onEdit) {
    this.#onEdit = onEdit;
  }

  /** @param {WorkFile} file */
  #newState(file) {
    const listener = EditorView.updateListener.of(({ docChanged, state }) => {
      if (!docChanged) return;
      file.text = state.doc.toString();
      this.#onEdit();
    });
    const label = EditorView.contentAttributes.of({ "aria-label": file.name });
    const extensions = [debugging, basicSetup, syntaxHighlighting(colours), languageOf(file.name), label, listener];
    return EditorState.create({ doc: file.text, extensions });
  }

  /** @param {WorkFile[]} files */
  show(files, file = files[0]) {
    this.#states.set(this.file, this.#view.state);
    [this.#files, this.file] = [files, file];
    this.#view.setState(this.#states.get(file) ?? this.#newState(file));
    /** @param {WorkFile} other */
    const onclick = (other) => () => {
      this.show(files, other);
      this.#view.focus();
    };
    /** @param {WorkFile} it */
    const tab = (it) => make("button", { ariaPressed: String(it === file), onclick: onclick(it) }, it.name);
    byId("tabs").replaceChildren(...files.map(tab));
    this.mark(this.#diagnostics);
    this.#markCurrent();
  }

  /** Each as a file's name and a row, from 0. */
  get breakpoints() {
    return this.#files.flatMap((file) => {
      const state = file === this.file ? this.#view.state : this.#states.get(file);
      return state ? breakpointRows(state).map((row) => ({ name: file.name, row })) : [];
    });
  }

  toggleBreakpoint() {
    toggleBreakpoint(this.#view, this.#view.state.selection.main.head);
  }

  #markCurrent() {
    setCurrentRow(this.#view, this.#current?.name === this.file.name ? this.#current.row : null);
  }

  /** Shows the line that runs next, or none. @param {FileRow | null} line */
  showCurrent(line) {
    if (!line && !this.#current) return;
    this.#current = line;
    const file = this.#files.find(({ name }) => name === line?.name);
    if (file && file !== this.file) this.show(this.#files, file);
    else this.#markCurrent();
  }

  /** Underlines those of the diagnostics that lie in the file that is shown. @param {Problem[]} diagnostics */
  mark(diagnostics) {
    this.#diagnostics = diagnostics;
    const { state } = this.#view;
    /** @type {import("@codemirror/lint").Diagnostic[]} */
    const marks = diagnostics.flatMap(({ place, isError, message }) => {
      if (place?.file !== this.file.name) return [];
      const from = Math.min(place.offset, state.doc.length);
      const to = state.wordAt(from)?.to ?? Math.min(from + 1, state.doc.lineAt(from).to);
      return { from, to, message, severity: isError ? "error" : "warning" };
    });
    this.#view.dispatch(setDiagnostics(state, marks));
  }

  /** @param {Problem["place"]} place */
  goTo(place) {
    const file = this.#files.find(({ name }) => name === place?.file);
    if (!file || !place) return;
    this.show(this.#files, file);
    const anchor = Math.min(place.offset, this.#view.state.doc.length);
    this.#view.dispatch({ selection: { anchor }, scrollIntoView: true });
    this.#view.focus();
  }
}
