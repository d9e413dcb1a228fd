// Starts the page, and joins the editor, the pipelines and the terminal.

import { Column } from "./column.js";
import { Debugger } from "./debugger.js";
import { announce, byId, download, make } from "./dom.js";
import { Editor } from "./editor.js";
import { Engine } from "./engine.js";
import { examples } from "./examples.js";
import * as terminal from "./terminal.js";
import { isFileName, isFromLink, keep, linkTo, MAX_BYTES, restore, withPlainEndings } from "./work.js";

const errands = new Engine();
const { files: builtIn = {}, notices } = (await errands.ask({ action: "list" })) ?? {};
byId("licences").append(`\n${notices}`);
const offered = examples(builtIn);
const editor = new Editor(changed);
const stepper = new Debugger(editor, (choice) => runRequestFor(choice));
/** @type {Work} */
let work;
/** @type {Column[]} */
let columns = [];

/** @param {string} wanted */
const fileNamed = (wanted) => work.files.find(({ name }) => name === wanted);

/** Words are parted by spaces, unless double quotes hold them together. @param {string} text */
const words = (text) => (text.match(/(?:"[^"]*"|\S)+/g) ?? []).map((word) => word.replace(/"([^"]*)"/g, "$1"));

/** @param {Choice} choice */
const requestFor = ({ name, skip }) =>
  structuredClone({ files: work.files, pipeline: name, skip, arguments: words(work.arguments) });

/** @param {Choice} choice */
const runRequestFor = (choice) => ({ ...requestFor(choice), typed: work.input ? [work.input, ""] : [] });

function showProblems() {
  const all = new Map(columns.flatMap((column) => column.diagnostics).map((it) => [it.text, it]));
  /** @param {Problem} problem */
  const row = ({ text, isError, place }) =>
    make("button", { className: isError ? "problem" : "", onclick: () => editor.goTo(place) }, text);
  byId("problems").replaceChildren(...[...all.values()].map(row));
  editor.mark([...all.values()]);
}

function refresh() {
  stepper.end();
  /** @param {string[]} names */
  const tables = (names) => names.filter((name) => name.endsWith(".toml"));
  const standard = tables(Object.keys(builtIn)).map((name) => name.replace(".toml", ""));
  const names = [...standard, ...tables(work.files.map(({ name }) => name))];
  for (const column of columns) {
    column.offer(names);
    column.update({ ...requestFor(column.choice), input: work.input }, showProblems);
  }
}

function changed() {
  keep(work);
  // The editor cannot be changed while it tells of a change.
  queueMicrotask(refresh);
}

/** @param {unknown} [ahead] */
function showColumns(ahead) {
  for (const column of columns) column.close();
  /** @type {Hooks["onMove"]} */
  const onMove = (column, where) => stepper.follow(column, where);
  /** @type {Hooks} */
  const hooks = { onChange: changed, onEdit: editPipeline, onMove, typed: (column) => stepper.typed(column), ahead };
  columns = work.pipelines.map((choice) => new Column(choice, hooks));
  byId("columns").append(...columns.map((column) => column.element));
  byId("compare").ariaPressed = String(columns.length > 1);
  refresh();
}

/** @param {Work} newWork */
function open(newWork, { runs = false } = {}) {
  work = newWork;
  stepper.end();
  terminal.reset();
  byId("arguments").value = work.arguments;
  byId("input").value = work.input;
  editor.show(work.files);
  // The views can then use the members of the C library that the run has compiled.
  showColumns(runs && run());
}

/** @param {string} name @param {string} text */
function addFile(name, text) {
  if (!isFileName(name)) return announce(`“${name}” cannot be the name of a file.`);
  const [old, file] = [fileNamed(name), { name, text }];
  if (old && !confirm(`Replace ${name}?`)) return;
  work.files = [...work.files.filter((it) => it !== old), file];
  editor.show(work.files, file);
  changed();
}

/** Opens the pipeline's file. A built-in one is copied first. @param {Choice} choice */
function editPipeline(choice) {
  const name = fileNamed(choice.name) ? choice.name : `my-${choice.name}.toml`;
  if (!fileNamed(name)) addFile(name, builtIn[`${choice.name}.toml`] ?? "");
  choice.name = name;
  editor.show(work.files, fileNamed(name));
  changed();
}

function run() {
  if (editor.breakpoints.length) return stepper.restart(columns[0]);
  stepper.end();
  return terminal.run(runRequestFor(work.pipelines[0]));
}

function stop() {
  for (const column of columns) column.stopRecording();
  stepper.end();
  terminal.stop();
}

byId("examples").append(...Object.keys(offered).map((title) => new Option(title)));
byId("examples").onchange = () => {
  const target = byId("examples");
  const isExample = Object.values(offered).some(({ files }) => JSON.stringify(files) === JSON.stringify(work.files));
  if (isExample || confirm("Replace your files with the example?")) {
    open(structuredClone(offered[target.value]));
    keep(work);
  }
  target.selectedIndex = 0;
};
byId("new").onclick = () => {
  const name = prompt("The name of the new file, such as util.c");
  if (name) addFile(name, "");
};
byId("remove").onclick = () => {
  if (work.files.length === 1) return announce("The last file cannot be removed.");
  if (!confirm(`Remove ${editor.file.name}?`)) return;
  work.files = work.files.filter((file) => file !== editor.file);
  editor.show(work.files);
  changed();
};
byId("open").onclick = () => byId("chooser").click();
byId("chooser").onchange = async () => {
  const target = byId("chooser");
  for (const file of [...(target.files ?? [])]) {
    if (file.size > MAX_BYTES) announce(`${file.name} is larger than 4 MiB.`);
    else addFile(file.name, withPlainEndings(await file.text()));
  }
  target.value = "";
};
byId("save").onclick = () => download(editor.file.name, editor.file.text);
byId("executable").onclick = async () => {
  const reply = await errands.ask({ ...requestFor(work.pipelines[0]), action: "build" });
  if (reply?.result) download("a.out", reply.result);
  else if (reply) announce(reply.failure ?? reply.diagnostics?.find(({ isError }) => isError)?.message ?? "");
};
byId("share").onclick = async () => {
  const link = Object.assign(byId("link"), { hidden: false, value: await linkTo(work) });
  link.select();
  navigator.clipboard?.writeText(link.value).then(
    () => announce("The link is copied."),
    () => announce("Copy the link."),
  );
};
byId("compare").onclick = () => {
  const [first, second] = work.pipelines;
  work.pipelines = second ? [first] : [first, structuredClone(first)];
  showColumns();
  keep(work);
};
for (const field of /** @type {const} */ (["arguments", "input"])) {
  byId(field).oninput = () => {
    work[field] = byId(field).value;
    changed();
  };
}
byId("run").onclick = run;
byId("stop").onclick = stop;
for (const button of byId("stepping").querySelectorAll("button"))
  button.onclick = () => stepper.move(columns[0], button.id);
for (const button of byId("sides").querySelectorAll("button")) {
  button.onclick = () => {
    document.body.dataset.side = button.value;
    for (const other of byId("sides").children) other.ariaPressed = String(other === button);
  };
}

/** @type {Record<string, () => unknown>} */
const keys = {
  "Ctrl+Enter": run,
  F8: () => byId("continue").click(),
  F9: () => editor.toggleBreakpoint(),
  F10: () => byId("over").click(),
  F11: () => byId("step").click(),
  "Shift+F11": () => byId("out").click(),
};
addEventListener(
  "keydown",
  (event) => {
    const action =
      keys[`${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${event.shiftKey ? "Shift+" : ""}${event.key}`];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  },
  { capture: true },
);
onhashchange = () => location.reload();

announce("");
open((await restore()) ?? structuredClone(Object.values(offered)[0]), { runs: isFromLink });
document.body.inert = false;
