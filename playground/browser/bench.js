// Prints the figures of `docs/playground.md`. `npm run build` must have run.

import fs from "node:fs";
import path from "node:path";
import { gzipSync } from "node:zlib";

import { browsers, built, launch, linkFor, root, Tab } from "./driver.js";

const EDITS = 9;
const HELLO = '#include <stdio.h>\nint main(void) { printf("Hello, %s!\\n", "world"); }\n';

// Two programs of the suite. Their lines are long, and few are blank.
const suite = (name) => fs.readFileSync(path.join(root, "workbench/suite", name), "utf8");
const PROGRAM = suite("json.c").replace("int main(", "int other(").replace('#include "random.h"', suite("random.h"));
const source = PROGRAM + suite("sorting.c").replace('#include "random.h"', "");

const report = (what, figure) => console.log(`${what.padEnd(72)}${figure}`);

/** In the page: puts in a character, and gives the time until the frame after the one that has the new views. */
async function timeEdit(_, letter) {
  const [column, frame] = [document.querySelector(".column"), document.querySelector("iframe").contentDocument];
  const tick = () => new Promise((wake) => setTimeout(wake, 2));
  const start = performance.now();
  const paste = Object.assign(new Event("paste", { bubbles: true }), { clipboardData: { getData: () => letter } });
  document.querySelector(".cm-content").dispatchEvent(paste);
  while (column.ariaBusy !== "true") await tick();
  const isLoading = () =>
    frame.querySelector(
      ".view:not([hidden]) :is(.registers, .chart, .diff:nth-child(1 of .diff) .hunk:first-child > :first-child):empty",
    );
  while (column.ariaBusy === "true" || isLoading()) await tick();
  await new Promise((wake) => requestAnimationFrame(() => setTimeout(wake)));
  if (document.querySelector("iframe.stale")) throw new Error(document.getElementById("problems").textContent);
  return performance.now() - start;
}

async function edits(tab) {
  const times = [];
  for (let edit = 0; edit < EDITS; edit++) {
    await tab.settled();
    // Each edit moves all the code down a line.
    times.push(await tab.all("body", timeEdit, "\n"));
  }
  times.sort((first, second) => first - second);
  return `${times[EDITS >> 1].toFixed(0)} ms, at worst ${times.at(-1).toFixed(0)}`;
}

const page = fs.readFileSync(built);
report("The file, and after gzip", [page, gzipSync(page)].map((it) => `${(it.length / 1e6).toFixed(2)} MB`).join(", "));
for (const name of browsers) {
  const { browser, close } = await launch(name);
  const tab = await Tab.open(browser, linkFor("full", HELLO));
  await tab.shows("#output", /Hello, world!/);
  report(`${name}: a link to hello world, until its output`, `${await tab.page.evaluate("performance.now() | 0")} ms`);
  await tab.write(source);
  await tab.page.keyboard.down("Control");
  await tab.page.keyboard.press("Home");
  await tab.page.keyboard.up("Control");
  await tab.settled();
  for (const view of process.argv.length > 2 ? process.argv.slice(2) : (await tab.text(">#views button")).split("|")) {
    await tab.press(">#views button", view);
    await tab.page.focus(".cm-content");
    report(
      `${name}: an edit of ${source.split("\n").length - 1} lines under full, until ${view} is drawn`,
      await edits(tab),
    );
  }
  await close();
}
