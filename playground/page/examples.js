// The programs that the page offers.

import greeting from "../examples/greeting.c";
import masks from "../examples/masks.c";
import rules from "../examples/masks.toml";
import overflow from "../examples/overflow.c";

/**
 * Each example by its title. `builtIn` holds the files under `pipelines/`.
 * @param {Record<string, string>} builtIn
 * @returns {Record<string, Work>}
 */
export function examples(builtIn) {
  /** @param {string[]} names */
  const demo = (...names) => Object.fromEntries(names.map((name) => [name, builtIn[`demo/${name}`]]));
  /** @param {Record<string, string>} files @param {string[]} pipelines */
  const work = (files, ...pipelines) => ({
    files: Object.entries(files).map(([name, text]) => ({ name, text })),
    pipelines: pipelines.map((name) => ({ name, skip: [] })),
    arguments: "",
    input: "",
  });
  return {
    "Two files, linked": work(demo("main.c", "sum.c"), "full"),
    "Arguments and input": work({ "greeting.c": greeting }, "fast"),
    "Two pipelines compared": work(demo("main.c", "sum.c"), "fast", "full"),
    "A rewrite rule": work({ "masks.c": masks, "masks.toml": rules }, "masks.toml"),
    "Undefined behaviour, caught": work({ "overflow.c": overflow }, "checked"),
    "CS61C's CALL": work(demo("main.c", "sum.c"), "cs61c"),
    Venus: work(demo("venus.s"), "venus"),
    RARS: work(demo("rars.s"), "rars"),
    "Y86-64": work(demo("sum.ys"), "y86"),
    "x86-64": work(demo("main.c", "sum.c"), "x86-64"),
  };
}
