// Starts the page, and joins the editor, the pipelines and the terminal.

import { Column } from "./column.js";
import { announce, byId, download, make } from "./dom.js";
import { Editor } from "./editor.js";
import { Engine } from "./engine.js";
import { examples } from "./examples.js";
import * as terminal from "./terminal.js";
import { isFileName, keep, linkTo, MAX_BYTES, restore } from "./work.js";

const PAUSE_MILLISECONDS = 100;

const errands = new Engine();
const { files: builtIn, notices } = await errands.ask({ action: "list" });
byId("licences").append(`\n${notices}`);
const offered = examples(builtIn);
const editor = new Editor(changed);
let work, timer;
let columns = [];

const fileNamed = (wanted) => work.files.find(({ name }) => name === wanted);

/** Words are parted by spaces, unless double quotes hold them together. */
const words = (text) => (text.match(/(?:"[^"]*"|\S)+/g) ?? []).map((word) => word.replace(/"([^"]*)"/g, "$1"));

const requestFor = ({ name, skip }) => ({ files: work.files, pipeline: name, skip, arguments: words(work.arguments) });

function showProblems() {
  const all = new Map(columns.flatMap((column) => column.diagnostics).map((it) => [it.text, it]));
  const row = ({ text, isError, place }) =>
    make("button", { className: isError ? "problem" : "", onclick: () => editor.goTo(place) }, text);
  byId("problems").replaceChildren(...[...all.values()].map(row));
  editor.mark([...all.values()]);
}

function refresh() {
  const tables = (names) => names.filter((name) => name.endsWith(".toml"));
  const standard = tables(Object.keys(builtIn)).map((name) => name.replace(".toml", ""));
  const names = [...standard, ...tables(work.files.map(({ name }) => name))];
  for (const column of columns) {
    column.offer(names);
    column.update({ ...requestFor(column.choice), input: work.input }).then((isNew) => isNew && showProblems());
  }
}

function changed() {
  keep(work);
  for (const column of columns) column.outdate();
  clearTimeout(timer);
  timer = setTimeout(refresh, PAUSE_MILLISECONDS);
}

function showColumns() {
  for (const column of columns) column.close();
  columns = work.pipelines.map((choice) => new Column(choice, changed, editPipeline));
  byId("columns").append(...columns.map((column) => column.element));
  byId("compare").ariaPressed = columns.length > 1;
  refresh();
}

function open(newWork) {
  work = newWork;
  byId("arguments").value = work.arguments;
  byId("input").value = work.input;
  editor.show(work.files);
  showColumns();
}

function addFile(name, text) {
  if (!isFileName(name)) return announce(`“${name}” cannot be the name of a file.`);
  const [old, file] = [fileNamed(name), { name, text }];
  if (old && !confirm(`Replace ${name}?`)) return;
  work.files = [...work.files.filter((it) => it !== old), file];
  editor.show(work.files, file);
  changed();
}

/** Opens the pipeline's file. A built-in one is copied first. */
function editPipeline(choice) {
  const name = fileNamed(choice.name) ? choice.name : `my-${choice.name}.toml`;
  if (!fileNamed(name)) addFile(name, builtIn[`${choice.name}.toml`] ?? "");
  choice.name = name;
  editor.show(work.files, fileNamed(name));
  changed();
}

function run() {
  terminal.run({ ...structuredClone(requestFor(work.pipelines[0])), typed: work.input ? [work.input, ""] : [] });
}

byId("examples").append(...Object.keys(offered).map((title) => new Option(title)));
byId("examples").onchange = ({ target }) => {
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
byId("chooser").onchange = async ({ target }) => {
  for (const file of [...target.files]) {
    if (file.size > MAX_BYTES) announce(`${file.name} is larger than 4 MiB.`);
    else addFile(file.name, (await file.text()).replace(/\r\n?/g, "\n"));
  }
  target.value = "";
};
byId("save").onclick = () => download(editor.file.name, editor.file.text);
byId("executable").onclick = async () => {
  const reply = await errands.ask({ ...requestFor(work.pipelines[0]), action: "build" });
  if (reply?.written?.["<executable>"]) download("a.out", reply.written["<executable>"]);
  else if (reply) announce(reply.failure ?? reply.diagnostics.find(({ isError }) => isError)?.message);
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
for (const field of ["arguments", "input"]) {
  byId(field).oninput = ({ target }) => {
    work[field] = target.value;
    changed();
  };
}
byId("run").onclick = run;
addEventListener(
  "keydown",
  (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.stopPropagation();
    run();
  },
  { capture: true },
);
onhashchange = () => location.reload();

announce("");
open((await restore()) ?? structuredClone(Object.values(offered)[0]));
document.body.inert = false;
if (location.hash) run();
