// Uses the page in each browser, as a student would. `npm run build` and `cargo build` must have run.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { gzipSync } from "node:zlib";

import { address, browsers, built, eventually, launch, linkFor, root, Tab } from "./driver.js";

const callpipe = process.env.CALLPIPE ?? path.join(root, "target/debug/callpipe");
const own = (name) => fs.readFileSync(path.join(import.meta.dirname, name), "utf8");
const instructions = (words) => Number(words.match(/([\d,]+) instruction/)[1].replaceAll(",", ""));

test("the first load is under 5 MB compressed", () => assert.ok(gzipSync(fs.readFileSync(built)).length < 5e6));

for (const name of browsers) {
  describe(name, () => {
    let folder, close, tab;
    before(async () => {
      let browser;
      ({ browser, folder, close } = await launch(name));
      tab = await Tab.open(browser);
    });
    after(() => close());
    afterEach(() => assert.deepEqual(tab.problems.splice(0), []));

    /** Starts afresh, without the time that loading the page takes. */
    async function begin(example, source, pipeline) {
      await tab.choose(example);
      if (pipeline) await tab.page.select(".column select", pipeline);
      if (source) await tab.write(source);
    }

    const downloaded = (name) => {
      const file = path.join(folder, name);
      return eventually(() => (fs.existsSync(file) ? fs.readFileSync(file, "latin1") : ""), /./);
    };

    test("each pipeline runs and steps, and counts as on the command line", async () => {
      const examples = { cs61c: "CS61C's CALL", venus: "Venus", rars: "RARS", y86: "Y86-64" };
      for (const pipeline of ["fast", "full", "peak", "checked", ...Object.keys(examples)]) {
        await begin(examples[pipeline] ?? "Two files, linked", null, pipeline);
        const stats = path.join(folder, "stats.json");
        const { stdout } = spawnSync(callpipe, ["run", pipeline, "--stats", stats], { encoding: "utf8" });
        await tab.settled();
        assert.equal(
          instructions(await tab.text(".counts")),
          JSON.parse(fs.readFileSync(stats)).instructions,
          pipeline,
        );
        const [output, state] = await tab.run();
        assert.ok(output.includes(stdout.trim()), pipeline);

        const [, first] = await tab.run("step");
        assert.match(first, /^paused at \S+:\d+/, pipeline);
        assert.equal(instructions((await tab.run("instruction"))[1]), instructions(first) + 1, pipeline);
        assert.deepEqual(await tab.run("continue"), [output, state], pipeline);
      }
    });

    test("the views follow an edit, and an error is shown in its place", async () => {
      await begin("Arguments and input", "int main(void) { return 7 + missing; }");
      await tab.shows(".cm-lintRange-error", /^missing$/);
      assert.equal((await tab.run("step"))[1], "the program has errors");
      await tab.write("int main(void) { return 42; } // </script><b>\u0001");
      // eslint-disable-next-line no-control-regex -- the character must come through as it is
      await tab.shows(">.row", /\/\/ <\/script><b>\u0001.*li +a\d, 42/s);
      await tab.shows(".counts", /exit status 42/);
      assert.equal(await tab.text("#problems button"), "");
    });

    test("views, panes and their scrolling stay through an edit, and the editor keeps the focus", async () => {
      const program = (status) => `${"\n".repeat(200)}int main(void) { int x = ${status}; return x + 1; }`;
      await begin("Arguments and input", program(3), "full");
      await tab.settled();
      await tab.press(">#graph button", "typed-ast");
      // A pane that is not drawn yet cannot be scrolled.
      await tab.shows(">.rows", /constant 3/);
      await tab.all(">.rows", (all) => (all[0].scrollTop = 4000));
      await tab.shows(">.rows", /int main.*\|.*constant 3/s);
      await tab.press(">#views button", "Passes");
      await tab.write(program(41));
      await tab.shows(">.detail", /41/);
      await tab.settled();
      await tab.page.keyboard.type("// more");
      await tab.shows(".cm-content", /more/);
      await tab.settled();
      await tab.press(">#views button", "Stages");
      await tab.shows(">.view:not([hidden]) .rows", /int main.*more\|.*constant 41/s);
    });

    test("a program has arguments, and input as it is typed", async () => {
      await begin("Arguments and input");
      await tab.page.type("#arguments", '"Good day"');
      assert.deepEqual(await tab.run(), ["Your name? ", "waiting for input"]);
      await tab.page.keyboard.type("world\n");
      assert.equal((await tab.ending())[0], "Your name? world\nGood day, world!\n");
    });

    test("a program has files, child processes and a large heap", async () => {
      await begin("Arguments and input", own("system.c"));
      assert.equal((await tab.run())[0], "one two 8 gone\n#include\nchild 3\nheap 5\n");
    });

    test("breakpoints stop a long run, which can be stepped both ways from there", async () => {
      await begin("Arguments and input", own("long.c"));
      const frames = (pattern) => tab.shows(">.frame-name .name", pattern);
      for (const line of [15, 7]) await tab.toggleBreakpoint(line);
      let [output, state] = await tab.run();
      assert.equal(output, "before\n");
      assert.match(state, /^paused at greeting.c:16,/);
      assert.ok(instructions(state) > 500_000);
      await tab.shows(".cm-line.next", /descend\(2\)/);
      // These were stored long before the steps that are at hand.
      await tab.shows(">.frame .slot > :last-child", /(?=.*\b2\.5\|)(?=.*-77\|)/);
      await tab.shows(">.elsewhere .slot > :last-child", /^100000$/);

      assert.match((await tab.run("continue"))[1], /:7,/);
      await frames(/^descend\|descend\|descend\|main\|/);
      await tab.toggleBreakpoint(7);
      assert.match((await tab.run("out"))[1], /:8,/);
      await frames(/^descend\|descend\|main\|/);
      assert.match((await tab.run("out"))[1], /:8,/);
      assert.match((await tab.run("out"))[1], /:17,/);
      [output, state] = await tab.run("over");
      assert.match(state, /:18,/);
      assert.equal(output, "before\n");
      assert.equal((await tab.run("step"))[0], "before\nafter 200000\n");

      await tab.all(">[aria-label^='Back one line']", (all) => all[0].click());
      await tab.shows("#state", /:18,/);
      await tab.shows("#output", /^before\n$/);
      assert.match((await tab.run("continue"))[1], /^exit status 0/);
    });

    test("a breakpoint in assembly is hit on each round, and follows its line through an edit", async () => {
      const source = "li t0, 0\nli t1, 9000\nouter: li t2, 0\ninner: addi t2, t2, 1\nblt t2, t1, inner\n";
      await begin("Venus", `${source}addi t0, t0, 1\nj outer\n`);
      await tab.toggleBreakpoint(7);
      await tab.page.keyboard.press("PageUp");
      await tab.page.keyboard.type("\n");
      for (const round of [1, 2, 3]) {
        // The second `li` is two instructions.
        const count = (3 + 18_003 * round - 1).toLocaleString("en");
        assert.equal((await tab.run("continue"))[1], `paused at venus.s:8, after ${count} instructions`);
        await tab.shows(">.registers div", new RegExp(`\\|t0${round}\\|`));
      }
      await tab.toggleBreakpoint(8);
      await tab.page.click("#continue");
      await tab.page.click("#stop");
      assert.equal((await tab.ending())[1], "stopped");
      assert.equal((await tab.run("step"))[1], "paused at venus.s:2, after 0 instructions");
    });

    test("a program that is being stepped through asks for its input when it needs it", async () => {
      await begin("Arguments and input");
      await tab.toggleBreakpoint(8);
      assert.deepEqual(await tab.run(), ["Your name? ", "waiting for input"]);
      await tab.page.keyboard.type("you\n");
      const [output, state] = await tab.ending();
      assert.deepEqual([output, state.split(",")[0]], ["Your name? you\n", "paused at greeting.c:8"]);
      assert.equal((await tab.run("over"))[0], "Your name? you\nHello, you!\n");
    });

    test("two pipelines stand side by side, and passes can be switched off", async () => {
      await begin("A rewrite rule");
      await tab.page.click("#compare");
      await tab.settled();
      await tab.press(".column:last-child label", "masks");
      await tab.settled();
      const [withRule, without] = (await tab.text(".counts")).split("|").map(instructions);
      assert.ok(withRule < without, `${withRule} and ${without}`);
    });

    test("checked finds an overflow, and what a browser lacks is refused by name", async () => {
      await begin("Undefined behaviour, caught");
      for (const button of ["run", "run", "continue"]) assert.match((await tab.run(button))[0], /overflow\.c:6/);
      await begin("x86-64");
      assert.match((await tab.run())[0], /runs only on an x86-64 Linux host/);
      assert.match((await tab.run("step"))[1], /only a simulated program/);
      await tab.page.click("#executable");
      assert.match(await downloaded("a.out"), /^\x7fELF.{14}\x3e\0/s);
      await tab.press(".column button", "Edit pipeline");
      await tab.write('extends = "full"\n[external.copy]\ncommand = ["cat"]\ninput = "ir"\noutput = "ir"\n');
      await tab.shows("#problems", /`copy` cannot run in a browser/);
    });

    test("files are opened as people save them, and saved", async () => {
      await begin("Arguments and input", "int twice(int);\nint main(void) { return twice(4); }");
      fs.mkdirSync(path.join(folder, "mine"));
      fs.writeFileSync(path.join(folder, "mine/twice.c"), "\ufeff// é\r\nint twice(int n) { return 2 * n; }");
      await tab.upload(path.join(folder, "mine/twice.c"));
      assert.match((await tab.run())[1], /exit status 8/);
      await tab.page.click("#save");
      assert.equal(await downloaded("twice.c"), "// \xc3\xa9\nint twice(int n) { return 2 * n; }");
    });

    test("an endless loop, runaway output and a full memory leave the page usable", async () => {
      await begin("Arguments and input", "int main(void) { for (;;); }");
      await tab.page.click("#run");
      await tab.shows(".counts", /and more/);
      assert.equal(await tab.text("#problems button"), "");
      await tab.page.click("#stop");
      assert.equal((await tab.ending())[1], "stopped");
      await tab.write('#include <stdio.h>\nint main(void) { for (;;) printf("%500d\\n", 1); }');
      assert.match((await tab.run())[1], /too much output/);
      const greedy = "#include <stdlib.h>\nint main(void) { while (malloc(1 << 26)); return 9; }";
      await tab.write(greedy);
      assert.match((await tab.run())[1], /exit status (9|124)/);
      await tab.settled();
      assert.match(await tab.text(".counts"), /and more/);
      assert.equal(await tab.text(".cm-line"), greedy.replace("\n", "|"));
      await tab.write("int main(void) { return 3; }");
      assert.match((await tab.run())[1], /exit status 3/);
      await tab.shows(".counts", /exit status 3/);
    });

    test("an address with a pipeline and a source opens that program and runs it", async () => {
      await tab.visit(
        linkFor("checked", '#include <stdio.h>\r\nint main(void) { printf("é&source=%d%%\\n", 1 + 2); }'),
      );
      await tab.shows("#output", /^é&source=3%\n$/);
      assert.equal(await tab.all(".column select", (all) => all[0].value), "checked");
      await tab.visit(`${address}#pipeline=venus&source=li%20a0,1%0Ali%20a1,40+2%0Aecall`);
      await tab.shows("#output", /^42/);
      await tab.visit(linkFor("y86", "irmovq $7, %rax\nhalt\n"));
      await tab.shows("#output", /%rax:.*0007/);
      await tab.visit(`${address}#pipeline=full&source=%E0%`);
      await tab.shows("#news", /damaged/);
    });

    test("work survives a reload, and a link does not replace it", async () => {
      await tab.visit(address);
      await begin("Arguments and input", '#include <stdio.h>\nint main(void) { puts("shared é"); }');
      await tab.page.click("#share");
      const link = await eventually(() => tab.all("#link", (all) => all[0].value), /#/);
      await tab.write("int main(void) { return 5; } // mine");
      await tab.visit(link);
      await tab.shows("#output", /shared é/);
      await tab.write("// theirs, edited");
      await tab.visit(address);
      await tab.shows(".cm-content", /\/\/ mine/);
    });
  });
}
