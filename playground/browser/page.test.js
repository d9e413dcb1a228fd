// Uses the page in headless Chromium, as a student would. `npm run build` and `cargo build` must have run.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const root = path.resolve(import.meta.dirname, "../..");
const address = pathToFileURL(path.join(root, "target/playground.html")).href;
const callpipe = process.env.CALLPIPE ?? path.join(root, "target/debug/callpipe");
const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
after(() => browser.close());

/** Opens the page with nothing stored. The test fails if a script does, or if the page asks for anything. */
async function open(context) {
  const page = await browser.newPage({ viewport: { width: 1600, height: 1000 } });
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => /^(file|blob|data):/.test(request.url()) || problems.push(request.url()));
  page.on("dialog", (dialog) => dialog.accept());
  context.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(address);
  await current(page);
  return page;
}

async function current(page) {
  await page.locator(".column").first().waitFor();
  await page.waitForFunction(() => !document.querySelector('.column[aria-busy="true"]'));
}

async function choose(page, example) {
  await page.selectOption("#examples", example);
  await current(page);
}

async function write(page, text) {
  await page.locator(".cm-content").focus();
  await page.keyboard.press("Control+a");
  await page.keyboard.insertText(text);
}

async function ending(page) {
  await page.locator("#state", { hasNotText: "running" }).waitFor();
  return [await page.textContent("#output"), await page.textContent("#state")];
}

async function run(page) {
  await page.click("#run");
  return ending(page);
}

const counts = (page) => page.locator(".counts").allTextContents();
const instructions = (words) => Number(words.match(/([\d,]+) instructions/)[1].replaceAll(",", ""));

test("each example counts as many instructions as on the command line", async (context) => {
  const page = await open(context);
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "playground-"));
  context.after(() => fs.rmSync(folder, { recursive: true }));
  const stats = path.join(folder, "stats.json");
  const examples = { full: "Two files, linked", cs61c: "CS61C's CALL", venus: "Venus", rars: "RARS", y86: "Y86-64" };
  for (const [pipeline, example] of Object.entries(examples)) {
    await choose(page, example);
    const { stdout } = spawnSync(callpipe, ["run", pipeline, "--stats", stats], { encoding: "utf8" });
    assert.equal(instructions((await counts(page))[0]), JSON.parse(fs.readFileSync(stats)).instructions, pipeline);
    assert.ok((await run(page))[0].includes(stdout.trim()), pipeline);
  }
});

test("the views follow an edit, and an error is shown in its place", async (context) => {
  const page = await open(context);
  await choose(page, "Arguments and input");
  await write(page, "int main(void) { return 7 + missing; }");
  await page.locator(".cm-lintRange-error", { hasText: "missing" }).waitFor();
  await write(page, "int main(void) { return 42; } // </script><b>");
  await page.frameLocator("iframe").locator(".row", { hasText: "</script><b>" }).first().waitFor();
  assert.match((await counts(page))[0], /exit status 42/);
  assert.equal(await page.locator("#problems button").count(), 0);
});

test("the chosen view stays through an edit, and the editor keeps the focus", async (context) => {
  const page = await open(context);
  await choose(page, "Arguments and input");
  const button = page.frameLocator("iframe").locator("#views button").nth(1);
  await button.click();
  await write(page, "int main(void) { return 42; }");
  await current(page);
  await page.waitForTimeout(1000);
  assert.equal(await button.getAttribute("aria-pressed"), "true");
  await page.keyboard.type("// more");
  assert.match(await page.textContent(".cm-content"), /more/);
});

test("a program has arguments, and input as it is typed", async (context) => {
  const page = await open(context);
  await choose(page, "Arguments and input");
  await page.fill("#arguments", '"Good day"');
  assert.deepEqual(await run(page), ["Your name? ", "waiting for input"]);
  await page.keyboard.type("world\n");
  assert.equal((await ending(page))[0], "Your name? world\nGood day, world!\n");
});

test("a program has files, child processes and a large heap", async (context) => {
  const page = await open(context);
  await choose(page, "Arguments and input");
  await write(page, fs.readFileSync(path.join(import.meta.dirname, "system.c"), "utf8"));
  assert.equal((await run(page))[0], "one two 8 gone\n#include\nchild 3\nheap 5\n");
});

test("two pipelines stand side by side, and passes can be switched off", async (context) => {
  const page = await open(context);
  await choose(page, "A rewrite rule");
  await page.click("#compare");
  await current(page);
  await page.locator("summary").last().click();
  await page.getByLabel("masks", { exact: true }).last().uncheck();
  await current(page);
  const [withRule, without] = (await counts(page)).map(instructions);
  assert.ok(withRule < without, `${withRule} and ${without}`);
});

test("checked finds an overflow, and what a browser lacks is refused by name", async (context) => {
  const page = await open(context);
  await choose(page, "Undefined behaviour, caught");
  assert.match((await run(page))[0], /overflow\.c:6/);
  await choose(page, "x86-64");
  assert.match((await run(page))[0], /runs only on an x86-64 Linux host/);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#executable")]);
  assert.equal(fs.readFileSync(await download.path(), "latin1").slice(0, 4), "\x7fELF");
  await page.getByText("Edit pipeline").click();
  await write(page, 'extends = "full"\n[external.copy]\ncommand = ["cat"]\ninput = "ir"\noutput = "ir"\n');
  await page.locator("#problems", { hasText: "`copy` cannot run in a browser" }).waitFor();
});

test("an endless loop, runaway output and a full memory leave the page usable", async (context) => {
  const page = await open(context);
  await choose(page, "Arguments and input");
  await write(page, "int main(void) { for (;;); }");
  await page.click("#run");
  await page.locator(".counts", { hasText: "cut short" }).waitFor();
  await page.click("#stop");
  assert.equal((await ending(page))[1], "stopped");
  await write(page, '#include <stdio.h>\nint main(void) { for (;;) printf("%500d\\n", 1); }');
  assert.match((await run(page))[1], /too much output/);
  await write(page, "#include <stdlib.h>\nint main(void) { while (malloc(1 << 26)); return 9; }");
  assert.match((await run(page))[1], /exit status (9|124)/);
  assert.match(await page.textContent(".cm-content"), /malloc/);
});

test("work survives a reload, and a link does not replace it", async (context) => {
  const page = await open(context);
  await choose(page, "Arguments and input");
  await write(page, '#include <stdio.h>\nint main(void) { puts("shared é"); }');
  await page.click("#share");
  const link = await page.locator("#link:visible").inputValue();
  await write(page, "int main(void) { return 5; } // mine");
  await page.goto("about:blank");
  await page.goto(link);
  await page.locator("#output", { hasText: "shared é" }).waitFor();
  await write(page, "// theirs, edited");
  await page.goto("about:blank");
  await page.goto(address);
  await page.locator(".cm-content", { hasText: "// mine" }).waitFor();
});
