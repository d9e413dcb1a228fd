// One pipeline: its choice, its switches, its counts and the explorer's page for it.

import { make } from "./dom.js";
import { Engine } from "./engine.js";
import { describe } from "./terminal.js";

/** A build that is out of date may go on for this long, since a new worker starts cold. */
const PATIENCE_MILLISECONDS = 1000;

/** Added to the explorer's page, so that it opens at the last one's view and leaves the editor its focus. */
const keepView = (view) => `<script>
  const { focus } = HTMLElement.prototype;
  HTMLElement.prototype.focus = function (options) {
    if (document.hasFocus()) focus.call(this, options);
  };
</script>
<script type="module">
  import "#main";
  const buttons = [...document.querySelectorAll("#views button")];
  buttons.forEach((button, view) => button.addEventListener("click", () => parent.postMessage(view, "*")));
  if (${view}) buttons[${view}]?.click();
</script>`;

export class Column {
  #engine = new Engine();
  #building = Promise.resolve();
  #edition = 0;
  #view = 0;
  #menu = make("select", { ariaLabel: "Pipeline" });
  #switches = make("div", { className: "switches" });
  #counts = make("output", { className: "counts" });
  #frame = make("iframe", { title: "Stages", sandbox: "allow-scripts" });
  #onChange;
  diagnostics = [];

  /** `choice` is the pipeline's part of the work, which this edits. */
  constructor(choice, onChange, onEdit) {
    [this.choice, this.#onChange] = [choice, onChange];
    this.#menu.onchange = () => {
      Object.assign(choice, { name: this.#menu.value, skip: [] });
      onChange();
    };
    const edit = make("button", { onclick: () => onEdit(choice) }, "Edit pipeline");
    const passes = make("details", {}, make("summary", {}, "Passes"), this.#switches);
    const bar = make("div", { className: "bar" }, this.#menu, edit, passes, this.#counts);
    this.element = make("section", { className: "column" }, bar, this.#frame);
    addEventListener("message", ({ source, data }) => {
      if (source === this.#frame.contentWindow && Number.isInteger(data)) this.#view = data;
    });
  }

  offer(names) {
    const options = [...new Set([...names, this.choice.name])].map((name) => new Option(name));
    this.#menu.replaceChildren(...options);
    this.#menu.value = this.choice.name;
  }

  #showSwitches(passes) {
    const key = JSON.stringify([this.choice.name, passes]);
    if (this.#switches.dataset.key === key) return;
    this.#switches.dataset.key = key;
    const switchOf = (pass) => {
      const onchange = ({ target }) => {
        this.choice.skip = [...this.choice.skip.filter((it) => it !== pass), ...(target.checked ? [] : [pass])];
        this.#onChange();
      };
      const box = make("input", { type: "checkbox", checked: !this.choice.skip.includes(pass), onchange });
      return make("label", {}, box, pass);
    };
    this.#switches.replaceChildren(...passes.map(switchOf));
  }

  /** Marks what is shown as out of date, and has any answer that is on its way ignored. */
  outdate() {
    this.element.ariaBusy = true;
    return ++this.#edition;
  }

  /** Brings the views up to date. Says whether it did, or a later call took over. */
  async update(request) {
    const edition = this.outdate();
    await Promise.race([this.#building, new Promise((wake) => setTimeout(wake, PATIENCE_MILLISECONDS))]);
    if (edition !== this.#edition) return false;
    const reply = await (this.#building = this.#engine.ask({ ...request, action: "explore" }));
    if (!reply || edition !== this.#edition) return false;
    this.diagnostics = reply.failure ? [{ isError: true, text: reply.failure }] : reply.diagnostics;
    if (reply.passes) this.#showSwitches(reply.passes);
    if (reply.page) this.#frame.srcdoc = reply.page + keepView(this.#view);
    this.#frame.classList.toggle("stale", !reply.page);
    const cut = reply.isCut ? "cut short at a limit: " : "";
    this.#counts.textContent = reply.page ? cut + describe(reply.statistics) : "failed; the views are out of date";
    this.element.ariaBusy = false;
    return true;
  }

  close() {
    this.outdate();
    this.#engine.stop();
    this.element.remove();
  }
}
