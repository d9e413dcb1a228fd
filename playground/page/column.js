// One pipeline: its choice, its switches, its counts and the explorer's views of it.
//
// An edit is answered twice. A quick build makes only what the panes in sight need, and runs the
// program briefly. If no further edit comes, a thorough one on another worker makes all the rest.

import { make } from "./dom.js";
import { Engine } from "./engine.js";
import { describe, setState } from "./terminal.js";

/** A build that is out of date may go on for this long, since a new worker starts cold. */
const PATIENCE_MILLISECONDS = 1000;

/** How long after the quick build the thorough one starts. */
const PAUSE_MILLISECONDS = 300;

/** The limits of the two runs, which nobody has asked for and so must not burden the machine. */
const QUICK_LIMITS = { "max-instructions": 100_000, "max-memory": 32 << 20 };
const THOROUGH_LIMITS = { "max-instructions": 50_000_000, "max-memory": 256 << 20 };

/** How many steps are recorded at a time. */
const ROOM = 2000;

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export class Column {
  #quick = new Engine();
  #thorough = new Engine();
  /** @type {unknown} */
  #building;
  /** @type {Promise<Reply | null> | null} */
  #recording = null;
  #edition = 0;
  /** @type {Query | undefined} */
  #request;
  /** @type {string | undefined} */
  #shownPipeline;
  #menu = make("select", { ariaLabel: "Pipeline" });
  #switches = make("div", { className: "switches" });
  #counts = make("output", { className: "counts" });
  #frame = make("iframe", { title: "Stages", srcdoc: FRAME });
  #onChange;
  /** @type {Problem[]} */
  diagnostics = [];
  /** What `frame.js` offers, once it has loaded. @type {Promise<Views>} */
  views;
  /** Whether the views show the program as it is now, once that is known. @type {Promise<boolean | null>} */
  isCurrent = Promise.resolve(false);

  /**
   * `choice` is the pipeline's part of the work, which this edits. `typed` gives the lines for a recorded run.
   * The first build gives way to the promise `ahead` for a while.
   * @param {Choice} choice
   * @param {Hooks} hooks
   */
  constructor(choice, { onChange, onEdit, onMove, typed, ahead }) {
    this.choice = choice;
    this.#onChange = onChange;
    this.#building = ahead;
    this.#menu.onchange = () => {
      Object.assign(choice, { name: this.#menu.value, skip: [] });
      onChange();
    };
    const edit = make("button", { onclick: () => onEdit(choice) }, "Edit pipeline");
    const passes = make("details", {}, make("summary", {}, "Passes"), this.#switches);
    const bar = make("div", { className: "bar" }, this.#menu, edit, passes, this.#counts);
    this.element = make("section", { className: "column" }, bar, this.#frame);
    /** @param {Start} start */
    const record = (start) => this.#record(start, typed(this));
    this.views = new Promise((resolve) => {
      this.#frame.onload = () =>
        resolve(/** @type {Window} */ (this.#frame.contentWindow).connect(record, (where) => onMove(this, where)));
    });
  }

  /** @param {string[]} names */
  offer(names) {
    const options = [...new Set([...names, this.choice.name])].map((name) => new Option(name));
    this.#menu.replaceChildren(...options);
    this.#menu.value = this.choice.name;
  }

  /** @param {string[]} passes */
  #showSwitches(passes) {
    const key = JSON.stringify([this.choice.name, passes]);
    if (this.#switches.dataset.key === key) return;
    this.#switches.dataset.key = key;
    /** @param {string} pass */
    const switchOf = (pass) => {
      const onchange = () => {
        this.choice.skip = [...this.choice.skip.filter((it) => it !== pass), ...(box.checked ? [] : [pass])];
        this.#onChange();
      };
      const box = make("input", { type: "checkbox", checked: !this.choice.skip.includes(pass), onchange });
      return make("label", {}, box, pass);
    };
    this.#switches.replaceChildren(...passes.map(switchOf));
  }

  /** The quick engine has the executable at hand, so it also records. @param {Start} start @param {string[]} typed */
  async #record({ from, at = [], depth }, typed) {
    /** @type {Record<string, unknown>} */
    const window = { record: ROOM, "record-from": from, "record-at": at, "record-stops": true };
    if (depth !== undefined) window["record-depth"] = depth;
    const edition = this.#edition;
    // Views that are out of date would not fit the steps.
    if (!(await this.isCurrent) || edition !== this.#edition) return null;
    const asking = (this.#recording = this.#quick.ask({
      ...this.#request,
      action: "record",
      input: undefined,
      typed,
      window,
    }));
    const reply = await asking;
    if (this.#recording === asking) this.#recording = null;
    if (reply && !reply.recording) setState(reply.failure ?? reply.diagnostics?.at(-1)?.message ?? "failed");
    if (!reply?.recording || edition !== this.#edition) return null;
    const { recording, needsInput: waits } = reply;
    // The call that asked for input has not really completed.
    if (waits) Object.assign(recording, { unfinished: recording.steps.pop()?.[0] ?? null, has_more: false });
    return Object.assign(recording, { waits, room: ROOM });
  }

  /** Ends any search for steps. */
  async stopRecording() {
    if (this.#recording) this.#quick.stop();
    (await this.views).cancel();
  }

  /** @param {Reply} reply @param {boolean} isSameProgram */
  async #show(reply, isSameProgram) {
    const { isCut = false, failure = "" } = reply;
    // That limit is the page's own, and no fault of the program.
    const own = reply.diagnostics?.filter(({ message }) => !isCut || !message.startsWith("limit reached"));
    this.diagnostics = own ?? [{ isError: true, message: failure, text: failure }];
    if (reply.passes) this.#showSwitches(reply.passes);
    if (reply.sizes && reply.result) await (await this.views).show(reply.result, reply.sizes, { isSameProgram, isCut });
    this.#frame.classList.toggle("stale", !reply.sizes);
    const { instructions } = reply.statistics ?? {};
    const counts = isCut ? `${describe({ instructions })} and more` : describe(reply.statistics ?? {});
    this.#counts.textContent = reply.sizes ? counts : "failed; the views are out of date";
    return Boolean(reply.sizes);
  }

  /** @param {number} edition */
  async #updateQuickly(edition) {
    await Promise.race([this.#building, sleep(PATIENCE_MILLISECONDS)]);
    if (edition !== this.#edition) return null;
    // Other stages make other panes, whose needs are not known yet.
    const isKnown = this.#shownPipeline === (this.#shownPipeline = this.choice.name);
    const only = (isKnown && (await this.views).needs()) || undefined;
    /** @type {Query} */
    const request = { ...this.#request, action: "explore", only, limits: QUICK_LIMITS };
    const reply = await (this.#building = this.#quick.ask(request));
    return edition === this.#edition && reply ? this.#show(reply, false) : null;
  }

  /**
   * Brings the views up to date, and calls `onNews` whenever there are new diagnostics.
   * @param {Query} request
   * @param {() => void} onNews
   */
  async update(request, onNews) {
    const edition = ++this.#edition;
    this.#request = request;
    this.#thorough.stop();
    this.element.ariaBusy = "true";
    this.element.classList.add("partial");
    const isBuilt = await (this.isCurrent = this.#updateQuickly(edition));
    if (edition !== this.#edition) return;
    this.element.ariaBusy = "false";
    onNews();
    if (isBuilt) {
      await sleep(PAUSE_MILLISECONDS);
      if (edition !== this.#edition) return;
      const reply = await this.#thorough.ask({ ...request, action: "explore", limits: THOROUGH_LIMITS });
      if (!reply || edition !== this.#edition) return;
      await this.#show(reply, true);
      onNews();
    }
    if (edition === this.#edition) this.element.classList.remove("partial");
  }

  close() {
    this.#edition += 1;
    for (const engine of [this.#quick, this.#thorough]) engine.close();
    this.element.remove();
  }
}
