// Runs the built-in suite in the WebAssembly module, under Node, and on the command line.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";

import { serve } from "../page/module.js";

const root = path.resolve(import.meta.dirname, "../..");
const callpipe = process.env.CALLPIPE ?? path.join(root, "target/debug/callpipe");
const built = path.join(root, "target/wasm32-unknown-unknown/playground/callpipe_playground.wasm");
const suite = path.join(root, "workbench/suite");

test("the suite gives the same output and counts as on the command line", (context) => {
  const [module, cache] = [new WebAssembly.Module(fs.readFileSync(built)), new Map()];
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "playground-"));
  context.after(() => fs.rmSync(scratch, { recursive: true }));
  const stats = path.join(scratch, "stats.json");
  const programs = fs.readdirSync(suite).filter((name) => name.endsWith(".expected"));
  assert.ok(programs.length);
  for (const program of programs.map((name) => path.parse(name).name)) {
    const isFolder = fs.existsSync(path.join(suite, program));
    const cwd = isFolder ? path.join(suite, program) : suite;
    const names = isFolder ? [...fs.readdirSync(cwd), "../random.h"] : [`${program}.c`, "random.h"];
    const files = names.map((name) => ({ name, text: fs.readFileSync(path.join(cwd, name), "utf8") }));
    const request = { action: "run", pipeline: "full", files, input: "", cache };
    const reply = serve(module, request, ({ file }) => cache.set(file.name, file.bytes));
    const words = ["run", "full", ...names.filter((name) => name.endsWith(".c")), "--stats", stats];
    assert.equal(reply.output, execFileSync(callpipe, words, { cwd, encoding: "utf8" }), program);
    assert.equal(reply.statistics.instructions, JSON.parse(fs.readFileSync(stats)).instructions, program);
  }
});
