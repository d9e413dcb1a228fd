// Builds the playground into `dist`, as the one file `index.html`.
// Given the path of a module that has been built already, it leaves out the step with cargo.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { deflateSync } from "node:zlib";

import { buildSync } from "esbuild";

const TARGET = "wasm32-unknown-unknown";
const here = import.meta.dirname;
const read = (name) => fs.readFileSync(path.resolve(here, name), "utf8");

function buildModule() {
  const words = ["build", "--package", "callpipe-playground", "--profile", "playground", "--target", TARGET];
  execFileSync("cargo", [...words, "--target-dir", "../target"], { cwd: here, stdio: "inherit" });
  return path.join(here, "../target", TARGET, "playground/callpipe_playground.wasm");
}

function bundle(name, define) {
  const options = {
    bundle: true,
    minify: true,
    write: false,
    format: "esm",
    loader: { ".c": "text", ".toml": "text" },
  };
  return buildSync({ ...options, entryPoints: [path.join(here, "page", name)], define }).outputFiles[0].text;
}

/** The notices of all that the page contains, apart from the C library's, which the module has. */
function licences() {
  const packages = Object.entries(JSON.parse(read("package-lock.json")).packages);
  const bundled = packages.filter(([folder, { dev }]) => folder && !dev);
  const ofPackages = bundled.map(
    ([folder]) => `# ${folder.replace("node_modules/", "")}\n\n${read(`${folder}/LICENSE`)}`,
  );
  const all = ["../LICENSE", "../NOTICES.md"].map(read).concat(ofPackages);
  return all.join("\n\n").replaceAll("&", "&amp;").replaceAll("<", "&lt;");
}

const fillIn = (template, slots) => read(template).replace(/@@(\w+)@@/g, (_, slot) => slots[slot]);

/** The explorer's page, with a script that takes its data from the playground. */
function frame() {
  const styles =
    ["theme", "frame", "views"].map((name) => read(`../explorer/page/${name}.css`)).join("") + read("page/frame.css");
  const page = fillIn("../explorer/page/index.html", { title: "", styles, imports: "{}", payload: "" });
  return page.replace('import "#main";', () => bundle("frame.js"));
}

const slots = {
  module: deflateSync(fs.readFileSync(process.argv[2] ?? buildModule()), { level: 9, memLevel: 9 }).toString("base64"),
  styles: read("../explorer/page/theme.css") + read("page/page.css"),
  script: bundle("main.js", { WORKER: JSON.stringify(bundle("worker.js")), FRAME: JSON.stringify(frame()) }),
  licences: licences(),
};
const page = path.join(here, "dist/index.html");
fs.mkdirSync(path.dirname(page), { recursive: true });
fs.writeFileSync(page, fillIn("page/index.html", slots));
console.log(page);
