// Uses pages in headless Chromium, as a student would. `cargo build` must have run.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const root = path.resolve(import.meta.dirname, "../..");
const callpipe = process.env.CALLPIPE ?? path.join(root, "target/debug/callpipe");
const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
const folder = fs.mkdtempSync(path.join(os.tmpdir(), "explorer-"));
const SUM = { "sum.c": fs.readFileSync(path.join(import.meta.dirname, "sum.c")) };

after(async () => {
  await browser.close();
  fs.rmSync(folder, { recursive: true });
});

/** Opens the page of these files. The test fails if a script does, or if the page asks for anything. */
async function explore(context, pipeline, files, ...options) {
  for (const [name, contents] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), contents);
  }
  const words = ["explore", pipeline, ...Object.keys(files), "-o", "page.html", ...options];
  execFileSync(callpipe, words, { cwd: folder, stdio: "pipe" });
  const address = pathToFileURL(path.join(folder, "page.html")).href;
  const page = await browser.newPage({ viewport: { width: 1600, height: 1000 } });
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => request.url() === address || problems.push(request.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(problems, []);
  });
  await page.goto(address);
  await page.locator(".row").first().waitFor();
  return page;
}

const pane = (page, title) => page.locator(".pane:visible", { has: page.locator(`h2 :text-is("${title}")`) });
const line = (page, title, text) => pane(page, title).locator(".row", { hasText: text });
const view = (page, name) => page.locator("#views button", { hasText: name }).click();
const toggle = (page, kind) => page.getByLabel(`Show or hide ${kind}`, { exact: true }).click();

/** Waits until the texts of what `locator` finds, joined by bars, match. */
async function shows(locator, pattern) {
  let text;
  for (const deadline = Date.now() + 20_000; Date.now() < deadline; await locator.page().waitForTimeout(20)) {
    text = (await locator.allTextContents()).join("|").replace(/\s+/g, " ");
    if (pattern.test(text)) return;
  }
  assert.match(text, pattern);
}

const lit = (page, title) => pane(page, title).locator(".row.counterpart .text, .part.counterpart");

test("a line, a token and an instruction light up their counterparts", async (context) => {
  const page = await explore(context, "fast", SUM);
  await line(page, "c-source", "a[i] & 1").locator(".gutter").click();
  await shows(lit(page, "ir"), /load i32.*= and .*branch [^|]*$/);
  await shows(lit(page, "assembly"), /lw .*andi .*beqz [^|]*$/);
  await shows(pane(page, "assembly").locator(".counterpart .count"), /^(8\|)+8$/);

  for (const kind of ["ir", "tokens", "ast", "executable"]) await toggle(page, kind);
  await line(page, "c-source", "a[i] & 1").getByText("&").click();
  await shows(lit(page, "tokens"), /^sum.c:15:18 punctuator &$/);
  await shows(lit(page, "ast"), /^ binary &$/);
  await shows(lit(page, "executable"), /andi a5, a5, 1/);

  // The product comes of a macro, so it lights up both the use and the definition.
  await line(page, "assembly", "mulw").locator(".gutter").click();
  await shows(lit(page, "c-source"), /^\*\|SQUARE$/);
  await shows(page.locator("#inspector .field .name"), /^funct7\|rs2\|rs1\|funct3\|rd\|opcode$/);
  await shows(page.locator("#inspector"), /ran 5 times.*0000001.*0111011/);
});

test("the keyboard selects lines and tokens", async (context) => {
  const page = await explore(context, "fast", SUM);
  await pane(page, "c-source").locator(".rows").focus();
  for (let row = 0; row < 8; row++) await page.keyboard.press("ArrowDown");
  await shows(lit(page, "c-source"), /^ return n < 2/);
  for (let token = 0; token < 3; token++) await page.keyboard.press("ArrowRight");
  await shows(lit(page, "ir"), /slt %n, 2/);
  await page.keyboard.press("Escape");
  await shows(lit(page, "ir"), /^$/);
});

test("the run steps forwards and backwards", async (context) => {
  const page = await explore(context, "fast", SUM);
  await view(page, "Run");
  const [frames, registers] = [page.locator(".frame-name .name"), page.locator(".registers div")];
  await shows(frames, /^main\|/);
  const atMain = await registers.allTextContents();
  await page.keyboard.press(".");
  await shows(page.locator(".registers .changed .register"), /^sp$/);
  await page.keyboard.press(".");
  await shows(page.locator(".slot.changed .register"), /^ra$/);
  await page.keyboard.press(",");
  await page.keyboard.press(",");
  assert.deepEqual(await registers.allTextContents(), atMain);

  await line(page, "c-source", "return total").locator(".gutter").click();
  await page.keyboard.press("r");
  await shows(frames, /^sum_odd\|main\|/);
  // 9 + 1 + 1 + 25 + 81
  await shows(registers, /\|s\d117\|/);
  for (let count = 0; count < 6; count++) await page.keyboard.press(">");
  await shows(frames, /^fib\|fib\|.*main\|/);

  await view(page, "Pipeline");
  await line(page, "c-source", "a[i] & 1").locator(".gutter").click();
  await page.keyboard.press("r");
  await shows(page.locator(".passage", { hasText: "andi" }).first(), /FDXMWload-use \+1$/);
});

test("passes, control flow, relocations and memory are drawn", async (context) => {
  const page = await explore(context, "full", SUM);
  await view(page, "Passes");
  await page.locator(".pass", { has: page.getByText("inline", { exact: true }) }).click();
  await shows(page.locator(".remark"), /sum.c:22 [^|]*sum_odd/);
  await page
    .locator(".diff", { has: page.locator("h4", { hasText: "main" }) })
    .locator("h4")
    .scrollIntoViewIfNeeded();
  await shows(page.locator(".minus .text"), /call @sum_odd/);
  assert.ok(await page.locator(".pass.idle:not(:visible)").count());

  await view(page, "Control flow");
  await page.getByLabel("Function", { exact: true }).last().selectOption("sum_odd");
  await pane(page, "control flow").getByLabel("File and form").selectOption("ir: after lower");
  await shows(page.locator(".block .row:first-child"), /sum_odd.*\|b1:\|b2:\|b3:\|b4:\|b5:$/);
  assert.equal(await page.locator(".edge").count(), 7);

  await view(page, "Relocations");
  await page.getByLabel("Relocations", { exact: true }).press("End");
  await page.locator(".relocation", { hasText: /HI20\.L\.str/ }).click();
  await shows(page.locator(".working dt"), /^placeholder\|symbol\|%lo\|%hi\|sum\|patched$/);
  const address = /is at (0x\w+)/.exec(await page.locator(".working").innerText())[1];
  const upper = ((Number(address) + 0x800) & ~0xfff).toString(16);
  await shows(page.locator(".working dd"), new RegExp(`0x${upper} [-+] 0x\\w+ = ${address}\\|.*imm = 0x${upper}`));

  await view(page, "Memory");
  await shows(page.locator(".runs .box-name"), /^sum.c\|the C library\|.text\|.*\|text r-x$/);
  await shows(page.locator(".first-stack"), /argc1.*argv\[0\]/);
});

test("what a user wrote stays text", async (context) => {
  const markup = `</script></title><img src=x onerror="console.log(1)">&amp;@@payload@@<!--`;
  const source = `\ufeff/* ${markup} */\r\nint puts(const char *);\r\nint main(void) { /* é😀 */ puts(${JSON.stringify(markup)}); }`;
  const gbk = Buffer.from([0x2f, 0x2f, 0xd6, 0xd0]);
  const name = `${markup}.c`;
  const page = await explore(context, "fast", { [name]: Buffer.concat([Buffer.from(source), gbk]) }, "--", markup);
  assert.equal(await page.title(), `${name} · fast`);
  assert.equal(await pane(page, "c-source").locator(".text").first().textContent(), `/* ${markup} */`);
  await line(page, "ir", "call @puts").locator(".gutter").click();
  await shows(lit(page, "c-source"), /^(puts|\()$/);
  for (const kind of ["pp-tokens", "tokens", "typed-ast", "executable", "process", "outcome"]) await toggle(page, kind);
  await shows(pane(page, "outcome"), /\| <\/script><\/title><img/);
  for (const tab of await page.locator("#views button").all()) await tab.click();
  await page.locator(".passage").first().waitFor();
  assert.equal(await page.locator("img").count(), 0);
});

test("panes follow the selection into another file, and a crash gives a page", async (context) => {
  const page = await explore(context, "fast", {
    "main.c": "int peek(int *);\nint main(void) { return peek(0); }\n",
    "peek.s": "\t.globl peek\npeek:\n\tlw a0, 0(a0)\n\tret\n",
  });
  await shows(page.locator(".problem"), /segmentation fault/);
  await toggle(page, "outcome");
  await line(page, "outcome", "`peek`").click();
  await shows(pane(page, "asm-source").locator(".neighbour .text"), /^ lw a0, 0\(a0\)$/);
  await shows(lit(page, "assembly"), /^ lw a0, 0\(a0\)$/);
});

test("a crash ends the run at the instruction that failed, and lost output is mentioned", async (context) => {
  const source =
    'int puts(const char *);\nint *volatile p;\nint main(void) {\nputs("a");\nint *q = p;\nreturn *q;\n}\n';
  const page = await explore(context, "full", { "crash.c": source });
  await shows(page.locator("#inspector"), /segmentation fault.*fflush/);
  await toggle(page, "outcome");
  await shows(pane(page, "outcome"), /buffer is lost/);
  await view(page, "Run");
  await page.getByLabel("Steps", { exact: true }).press("End");
  await shows(page.locator(".step.current"), /^main.*lw a0, 0\(.*segmentation fault/);
  await shows(page.locator("#inspector .lead"), /^crash.c:6/);
});

test("stepping by line stops at each return of a recursion", async (context) => {
  const source = "int f(int n) { return n ? n + f(n - 1) : 0; }\nint main(void) { return f(2); }\n";
  const page = await explore(context, "fast", { "deep.c": source });
  await view(page, "Run");
  const frames = page.locator(".frame-name .name");
  await shows(frames, /^main\|/);
  const walk = async (key, depths) => {
    for (const depth of depths) {
      await page.keyboard.press(key);
      await shows(frames, new RegExp(`^(f\\|){${depth}}main\\|`));
    }
  };
  await walk(">", [1, 2, 3, 2, 1, 0]);
  await walk("<", [1, 2, 3, 2, 1, 0]);
});

test("after the files are joined, a function of the second keeps its own diffs", async (context) => {
  const helper = (factor) => `__attribute__((noinline)) static int helper(int n) { return n * ${factor} + 0; }\n`;
  const page = await explore(context, "whole", {
    "one.c": `${helper(11)}int two(int);\nint main(int n) { return helper(n) + two(n); }\n`,
    "two.c": `${helper(22)}int two(int n) { return helper(n) - 1; }\n`,
  });
  await view(page, "Passes");
  await pane(page, "passes").getByLabel("File", { exact: true }).selectOption("two.c");
  await pane(page, "passes").getByLabel("Function", { exact: true }).selectOption("helper");
  await page.locator(".pass", { has: page.getByText("regalloc", { exact: true }) }).click();
  await shows(page.locator(".detail"), /^regalloc changed 1 function.*, 22/);
});

test("a machine from another crate gets panes, counts and steps", async (context) => {
  const program = "irmovq $256, %rsp\ncall seven\nhalt\nseven:\nirmovq $7, %rax\nret\n";
  const page = await explore(context, "y86", { "seven.ys": program });
  await shows(pane(page, "y86-source").locator(".count"), /^1\|1\|1\|\|1\|1$/);
  await line(page, "y86-source", "$7").locator(".gutter").click();
  await shows(lit(page, "y86-listing"), /30f00700000000000000/);
  await view(page, "Run");
  await shows(page.locator(".position:visible"), /^0 of 5$/);
  await shows(page.locator(".registers div"), /\|ZF1\|/);
  await page.keyboard.press(".");
  await shows(page.locator(".registers .changed"), /^%?rsp0x100$/);
  await shows(page.locator(".step").first(), /rsp = 0x100$/);
  for (let count = 0; count < 2; count++) await page.keyboard.press(".");
  await shows(page.locator(".registers .changed"), /rax7$/);
  await shows(page.locator(".slot"), /^0xf8return19$/);
  await view(page, "Pipeline");
  await shows(page.locator(".passage.current"), /ret ?FDXMWret \+3$/);
  await view(page, "Run");
  await shows(page.locator(".frame-name .name"), /^seven\|start$/);
  await view(page, "Control flow");
  await shows(page.locator(".block .text"), /^seven:\|irmovq \$7, %rax\|ret$/);
});

const focusedPane = (page) => page.locator(".pane:focus-within h2");

test("a closed tool comes back, and the keyboard always has a pane", async (context) => {
  const page = await explore(context, "fast", SUM);
  await shows(focusedPane(page), /^c-source$/);
  await page.keyboard.press("p");
  await shows(focusedPane(page), /^ir$/);
  for (const [key, tool] of Object.entries({ 2: "passes", 5: "memory", 6: "run" })) {
    await page.keyboard.press(key);
    await shows(focusedPane(page), new RegExp(`^${tool}$`));
    for (const reopen of [() => page.getByLabel(`Reopen ${tool}`).click(), () => page.keyboard.press(key)]) {
      await pane(page, tool).getByLabel("Close this pane").click();
      assert.equal(await pane(page, tool).count(), 0);
      await reopen();
      await shows(focusedPane(page), new RegExp(`^${tool}$`));
    }
  }
  await page.locator("#views button").first().focus();
  // Past the function menu, two buttons and the graph.
  for (let count = 0; count < 5; count++) await page.keyboard.press("Tab");
  await shows(focusedPane(page), /^c-source$/);
});

test("R opens the run, or says why it cannot get to a line", async (context) => {
  const source = "int main(int n) {\nif (n > 5)\nreturn 1;\nfor (volatile int i = 0; i < 999; i++);\nreturn 0;\n}\n";
  const page = await explore(context, "fast", { "far.c": source }, "--steps", "2000");
  const runTo = async (text) => {
    await line(page, "c-source", text).locator(".gutter").click();
    await page.keyboard.press("r");
  };
  await runTo("volatile");
  await shows(page.locator("#inspector"), /^far.c:4.*encoded as/);
  await shows(focusedPane(page), /^run$/);
  await runTo("return 0");
  await shows(page.locator("#notice"), /do not reach far.c:5.*2,000 steps.*--steps/);
  await runTo("return 1");
  await shows(page.locator("#notice"), /^No instruction of far.c:3 ran/);

  await view(page, "Pipeline");
  await runTo("volatile");
  await shows(page.locator(".passage", { hasText: "branch +" }).locator(".text"), /^((j|b\w+) [^|]*\|?)+$/);
});

test("a small window cuts nothing off, and scrolls to a token", async (context) => {
  const source = `int main(void) { volatile long x = 0x123456789abcdef0; return ${"x - ".repeat(12)}77; }\n`;
  const page = await explore(context, "fast", { "wide.c": source });
  await page.setViewportSize({ width: 1024, height: 700 });
  await page.reload();
  await line(page, "c-source", "main").locator(".gutter").click();
  await page.keyboard.press("Escape");
  for (let count = 0; count < 38; count++) await page.keyboard.press("ArrowRight");
  await shows(lit(page, "c-source"), /^77$/);
  const [token, frame] = [await lit(page, "c-source").boundingBox(), await pane(page, "c-source").boundingBox()];
  assert.ok(frame.x < token.x && token.x + token.width < frame.x + frame.width);

  await view(page, "Run");
  await page.locator(".step.current").waitFor();
  for (let count = 0; count < 14; count++) await page.keyboard.press(".");
  await shows(page.locator(".registers"), /0x123456789abcdef0/);
  const cut = await page
    .locator("header, #views, #graph, footer, .stepper section, .registers div, .slot")
    .evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.textContent));
  assert.deepEqual(cut, []);
});

test("a large frame shows its return address, and values as what they are", async (context) => {
  const source = `double half(double x) { return x / 2; }
    int main(void) {
      volatile int a[40];
      for (int i = 0; i < 40; i++) a[i] = -i - 1;
      volatile double d = half(-3.0);
      volatile float f = 0.1f;
      volatile int big = -1000000;
      return 0;
    }`;
  const page = await explore(context, "fast", { "frame.c": source });
  await line(page, "c-source", "big").locator(".gutter").click();
  await line(page, "assembly", "-1000000").locator(".gutter").click();
  await shows(page.locator("#inspector .field .meaning"), /lui.*addiw/);
  await line(page, "c-source", "half(-3").locator(".gutter").click();
  await line(page, "assembly", "call").locator(".gutter").click();
  await shows(page.locator("#inspector .field .meaning"), /auipc.*jalr/);

  await line(page, "c-source", "return 0").locator(".gutter").click();
  await page.keyboard.press("r");
  const main = page.locator(".frame").first();
  await shows(main.locator(".slot > :last-child"), /^0\.1\|-1000000\|-1\.5\|-1\|.*-40\|/);
  await shows(main.locator(".slot .register"), /\|ra$/);
  await main.getByLabel("Unfold this frame").click();
  await shows(main.locator(".slot > :last-child"), /\|-19\|-20\|-21\|/);
});

test("the passes that changed the selection are marked", async (context) => {
  const page = await explore(context, "full", SUM);
  await view(page, "Passes");
  const marked = page.locator(".touching .pass-name");
  await line(page, "c-source", "printf").getByText("sum_odd").click();
  await shows(marked, /(^|\|)inline(\||$)/);
  await line(page, "c-source", "#include").locator(".gutter").click();
  await shows(marked, /^$/);
});

test("hand-written assembly has a control-flow graph", async (context) => {
  const source = `.data\ntext: .string "a: j b"\n.text\n.globl main\nmain: mv t1, ra\njal fact\njr t1
    fact: li t0, 1\nloop: blez a0, done\nmul t0, t0, a0\naddi a0, a0, -1\nj loop\ndone: mv a0, t0\nret\n`;
  const page = await explore(context, "fast", { "fact.s": source });
  await view(page, "Control flow");
  await shows(pane(page, "control flow").getByLabel("Function").locator("option"), /^main\|fact$/);
  await line(page, "asm-source", "blez").locator(".gutter").click();
  await shows(page.locator(".block .row:first-child"), /^fact:\|loop:\|done:\|mul t0, t0, a0$/);
  const edges = await page.locator(".edge").evaluateAll((all) => all.map((edge) => edge.classList[1]));
  assert.deepEqual(edges, ["plain", "taken", "not-taken", "plain"]);
});

test("the steps can start at a line that the run comes to late", async (context) => {
  const source = `int total;
    double half(long n) {
      return n / 2.0;
    }
    int main(void) {
      volatile union { long bits; double real; } both = { 0x4004000000000000 };
      for (int i = 0; i < 50000; i++) total++;
      return half(total) < 0;
    }`;
  const page = await explore(context, "fast", { "late.c": source }, "--break", "late.c:3");
  await view(page, "Run");
  await shows(page.locator(".frame .frame-name .name"), /^half\|main\|/);
  await shows(page.locator(".position:visible"), /^\d{3},\d{3} of/);
  await shows(page.locator(".frame .slot > :last-child"), /(^|\|)2\.5\|/);
  await shows(page.locator(".elsewhere .slot > :last-child"), /^50000$/);
  await page.keyboard.press("u");
  await shows(page.locator("#inspector .lead"), /^late.c:8/);
});

test("each form in the page is the text that --emit prints", async (context) => {
  const source = `${SUM["sum.c"]}\nconst char *odd = "b7 %08 v1x 0x1f <a> \x01\x02 \ufeffé";\n`;
  const page = await explore(context, "full", { "sum.c": source });
  const forms = await page.evaluate(async () => {
    const { files, forms, loadLines } = await import("#data");
    const textOf = async ({ listing }) =>
      (await Promise.all(listing.chunks.map(({ stored }) => loadLines(stored)))).flat().map(({ text }) => `${text}\n`);
    return Promise.all([files[0], ...forms].map(async (form) => [form.label, (await textOf(form)).join("")]));
  });
  assert.equal(forms.shift()[1], source);
  const emitted = (pass) =>
    execFileSync(callpipe, ["run", "full", "sum.c", "--emit", pass], {
      cwd: folder,
      encoding: "utf8",
    });
  for (const pass of [
    "preprocess",
    "lex",
    "check",
    "ssa",
    "rotate-loops",
    "regalloc",
    "asm-pass1",
    "asm-pass2",
    "link",
  ]) {
    assert.equal(forms.find(([label]) => label === `after ${pass}`)[1], emitted(pass), pass);
  }
});

test("the report of a large ablation fits a small window, with the most valuable pass first", async (context) => {
  const row = (pipeline, worth) =>
    Array.from({ length: 20 }, (_, number) => ({
      pipeline,
      program: `program-${number}`,
      correct: true,
      instructions: 1_000_000_000 + worth * 10_000_000,
      cycles: 2_000_000_000,
      text_bytes: 100_000,
      counters: { "licm.hoisted": worth },
    }));
  const names = Array.from({ length: 40 }, (_, number) => `a-pipeline-of-mine.toml without the-pass-number-${number}`);
  const rows = [row("a-pipeline-of-mine.toml", 0), ...names.map((name, number) => row(name, number + 1))];
  fs.writeFileSync(path.join(folder, "rows.json"), JSON.stringify(rows.flat()));
  execFileSync(callpipe, ["compare", "--merge", "rows.json", "--html", "report.html"], { cwd: folder });
  const page = await browser.newPage({ viewport: { width: 1024, height: 700 }, colorScheme: "dark" });
  context.after(() => page.close());
  await page.goto(pathToFileURL(path.join(folder, "report.html")).href);
  await shows(page.locator("table").first().locator("td:first-child"), /^[^ |]*\|[^|]*-39\|[^|]*-38\|/);
  const labels = page.locator("svg").first().locator("text", { hasText: "without" });
  await shows(labels.first(), /-39 ?$/);
  assert.ok(await labels.evaluateAll((all) => all.every((label) => label.getBBox().x >= 0)));
  await page.locator("details").evaluateAll((all) => all.forEach((details) => (details.open = true)));
  const [width, background] = await page
    .locator("body")
    .evaluate((body) => [body.parentElement.scrollWidth, body.computedStyleMap().get("background-color").toString()]);
  assert.deepEqual([width, background], [1024, "rgb(20, 23, 28)"]);
});

const isX86 = process.platform === "linux" && process.arch === "x64";

test("a program that runs on the host gets the static views", { skip: !isX86 }, async (context) => {
  const page = await explore(context, "x86-64", SUM);
  await shows(page.locator("#inspector"), /outside the simulator/);
  await shows(page.locator("#views button"), /^Stages\|Passes\|Control flow\|Relocations\|Memory$/);
  await line(page, "assembly", "push").first().locator(".gutter").click();
  await shows(page.locator("#inspector"), /at 0x4[\da-f]+ · encoded as (41 )?5[\da-f]/);
  for (const tab of await page.locator("#views button").all()) await tab.click();
});

test("hand-written x86-64 assembly has a control-flow graph", { skip: !isX86 }, async (context) => {
  const source = `.globl main\nmain: movl $5, %edi\ncall fact\nxorl %eax, %eax\nret
    fact: movl $1, %eax\n1: testl %edi, %edi\njle 2f\nimull %edi, %eax\ndecl %edi\njmp 1b\n2: rep ret\n`;
  const page = await explore(context, "x86-64", { "fact.s": source });
  await view(page, "Control flow");
  await shows(pane(page, "control flow").getByLabel("Function").locator("option"), /^main\|fact$/);
  await line(page, "asm-source", "jle").locator(".gutter").click();
  await shows(page.locator(".block .row:last-child"), /^mov[^|]*\|jle [^|]*\|(rep\W*)?retq?\|jmp [^|]*$/);
  const edges = await page.locator(".edge").evaluateAll((all) => all.map((edge) => edge.classList[1]));
  assert.deepEqual(edges, ["plain", "taken", "not-taken", "plain"]);
});
