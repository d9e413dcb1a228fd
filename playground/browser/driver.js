// Opens the built page in a browser, and does there what a student would.
//
// The browsers are `chromium` and `firefox-esr` or `firefox` from PATH, or $CHROMIUM and $FIREFOX.
// $BROWSERS names those to use, with commas between them.

import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { pathToFileURL } from "node:url";

import puppeteer from "puppeteer-core";

export const root = path.resolve(import.meta.dirname, "../..");
export const built = path.join(root, "playground/dist/index.html");
export const address = pathToFileURL(built).href;
export const browsers = (process.env.BROWSERS ?? "chromium,firefox").split(",");

export const linkFor = (pipeline, source) => `${address}#pipeline=${pipeline}&source=${encodeURIComponent(source)}`;

function onPath(...names) {
  const paths = names.flatMap((name) => process.env.PATH.split(path.delimiter).map((it) => path.join(it, name)));
  return paths.find(fs.existsSync) ?? assert.fail(`${names[0]} is not on PATH`);
}

/** Starts a browser. What it downloads goes to `folder`. */
export async function launch(name) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "playground-"));
  const options = {
    chromium: () => ({
      executablePath: process.env.CHROMIUM ?? onPath("chromium"),
      // Chromium does not start as root with its sandbox.
      args: ["--disable-gpu", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])],
      downloadBehavior: { policy: "allow", downloadPath: folder },
    }),
    firefox: () => ({
      browser: "firefox",
      executablePath: process.env.FIREFOX ?? onPath("firefox-esr", "firefox"),
      extraPrefsFirefox: {
        "browser.download.folderList": 2,
        "browser.download.dir": folder,
        "browser.download.alwaysOpenPanel": false,
      },
    }),
  };
  const browser = await puppeteer.launch({ defaultViewport: { width: 1600, height: 1000 }, ...options[name]() });
  const close = async () => {
    await browser.close();
    fs.rmSync(folder, { recursive: true });
  };
  return { browser, folder, close };
}

/** Waits until `read` gives something that matches. */
export async function eventually(read, pattern) {
  let text;
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await new Promise((wake) => setTimeout(wake, 50))) {
    if (pattern.test((text = await read()))) return text;
  }
  assert.match(text, pattern);
}

/** A tab with the playground in it. A selector that starts with `>` is for the first column's views. */
export class Tab {
  /** Failures of scripts, and requests that leave the page. */
  problems = [];

  static async open(browser, link = address) {
    const tab = new Tab();
    const page = (tab.page = await browser.newPage());
    page.on("pageerror", (error) => tab.problems.push(error.message));
    page.on("request", (it) => /^(file|blob|data|about):/.test(it.url()) || tab.problems.push(it.url()));
    page.on("dialog", (dialog) => dialog.accept());
    await tab.visit(link);
    return tab;
  }

  async visit(link) {
    await this.page.goto("about:blank");
    await this.page.goto(link);
    await this.page.waitForSelector(".column");
  }

  /** Gives what `action` makes of the elements. */
  all(selector, action, argument) {
    return this.page.evaluate(
      `(${action})([...${selector[0] === ">" ? 'document.querySelector("iframe").contentDocument' : "document"}
        .querySelectorAll(${JSON.stringify(selector.replace(/^>/, ""))})], ${JSON.stringify(argument)})`,
    );
  }

  /** The texts of the elements, joined by bars. */
  text(selector) {
    return this.all(selector, (all) => all.map((it) => it.textContent).join("|"));
  }

  shows(selector, pattern) {
    return eventually(() => this.text(selector), pattern);
  }

  /** Presses the first element that has this text in it. */
  press(selector, text) {
    return this.all(selector, (all, text) => all.find((it) => it.textContent.includes(text)).click(), text);
  }

  /** Waits for the thorough builds. */
  async settled() {
    await this.shows(".column.partial", /^$/);
  }

  async choose(example) {
    await this.page.select("#examples", example);
  }

  /** Replaces the editor's text, as by pasting. */
  async write(text) {
    await this.page.focus(".cm-content");
    await this.page.keyboard.down("Control");
    await this.page.keyboard.press("a");
    await this.page.keyboard.up("Control");
    await this.all(
      ".cm-content",
      ([editor], text) => {
        const paste = new Event("paste", { bubbles: true, cancelable: true });
        editor.dispatchEvent(Object.assign(paste, { clipboardData: { getData: () => text } }));
      },
      text,
    );
  }

  /** Opens files from the disk. */
  async upload(...paths) {
    await (await this.page.$("#chooser")).uploadFile(...paths);
    await this.shows("#tabs button", new RegExp(`${paths.map((it) => path.basename(it)).join("\\|")}$`));
  }

  /** Clicks beside the number of a line. */
  async toggleBreakpoint(line) {
    await (await this.page.$$(".breakpoints .cm-gutterElement"))[line - 1].click();
  }

  /** Presses a button that runs the program, and gives the output and the state once that has come to rest. */
  async run(button = "run") {
    await this.page.click(`#${button}`);
    return this.ending();
  }

  async ending() {
    const state = await this.shows("#state", /^(?!running)./);
    return [await this.text("#output"), state];
  }
}
