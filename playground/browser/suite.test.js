// Runs the built-in suite in each browser and on the command line. `npm run build` and `cargo build` must have run.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { deflateSync } from "node:zlib";

import { address, browsers, launch, root, Tab } from "./driver.js";

const callpipe = process.env.CALLPIPE ?? path.join(root, "target/debug/callpipe");
const suite = path.join(root, "workbench/suite");
const programs = fs.readdirSync(suite).flatMap((name) => /^(.*)\.expected$/.exec(name)?.[1] ?? []);

/** The paths of a program's files. */
function filesOf(program) {
  const folder = path.join(suite, program);
  const own = fs.existsSync(folder) ? fs.readdirSync(folder).map((name) => path.join(folder, name)) : [`${folder}.c`];
  return [...own, path.join(suite, "random.h")];
}

for (const name of browsers) {
  test(`${name}: the suite gives the same output and counts as on the command line`, async (context) => {
    const { browser, folder, close } = await launch(name);
    context.after(close);
    assert.ok(programs.length > 30);
    const empty = { files: [{ name: "random.h", text: "" }], pipelines: [{ name: "full", skip: [] }] };
    const link = deflateSync(JSON.stringify({ ...empty, arguments: "", input: "" })).toString("base64");
    const tab = await Tab.open(browser, `${address}#${link}`);
    for (const program of programs) {
      // The editor has no folders.
      const names = filesOf(program).map((file) => {
        const text = fs.readFileSync(file, "utf8").replace('"../random.h"', '"random.h"');
        fs.writeFileSync(path.join(folder, path.basename(file)), text);
        return path.basename(file);
      });
      await tab.upload(...names.map((name) => path.join(folder, name)));
      const words = ["run", "full", ...names.filter((name) => name.endsWith(".c")), "--stats", "stats.json"];
      const output = execFileSync(callpipe, words, { cwd: folder, encoding: "utf8" });
      const { instructions } = JSON.parse(fs.readFileSync(path.join(folder, "stats.json")));
      assert.equal((await tab.run())[0], output, program);
      await tab.settled();
      assert.equal(
        await tab.text(".counts"),
        `exit status 0, ${instructions.toLocaleString("en")} instructions`,
        program,
      );
      for (const name of names.slice(0, -1)) {
        await tab.press("#tabs button", name);
        await tab.page.click("#remove");
      }
    }
    assert.deepEqual(tab.problems, []);
  });
}
