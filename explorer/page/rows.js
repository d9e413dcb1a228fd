// A list of any length, of which only the rows in sight are elements.

import { div, fill, styled } from "#dom";
import { repaint } from "#selection";

/** As `--row` in the styles. */
export const ROW_PIXELS = 20;

/** Rows beyond each edge, so that slow scrolling shows no gap. */
const SPARE_ROWS = 10;

export class Rows {
  #window = div("window");
  #sheet = div("sheet", this.#window);
  element = div("rows code", this.#sheet);
  #render;
  #count = 0;
  #drawings = 0;
  /** How far it is scrolled. An element that is not in sight cannot tell, nor be told. */
  #scroll = { top: 0, left: 0 };
  #isScrollDue = false;
  /** @type {Map<number, HTMLElement>} */
  #drawn = new Map();

  /** @param {(row: number) => HTMLElement | Promise<HTMLElement>} render */
  constructor(render) {
    this.#render = render;
    this.element.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  get scroll() {
    return this.#scroll;
  }

  /** @param {number} count */
  reset(count, scroll = { top: 0, left: 0 }) {
    [this.#count, this.#scroll, this.#isScrollDue] = [count, scroll, true];
    this.forget();
    styled(this.#sheet, { height: count * ROW_PIXELS });
    this.draw();
  }

  /** The first row that is wholly in sight, and the one after the last. */
  get inSight() {
    const { scrollTop, clientHeight } = this.element;
    return [Math.ceil(scrollTop / ROW_PIXELS), Math.floor((scrollTop + clientHeight) / ROW_PIXELS)];
  }

  /** @param {number} row */
  drawn(row) {
    return this.#drawn.get(row);
  }

  /** Makes the next drawing render every row anew. */
  forget() {
    this.#drawn = new Map();
  }

  async draw() {
    if (!this.element.offsetParent) return;
    const drawing = ++this.#drawings;
    if (this.#isScrollDue) this.element.scrollTop = this.#scroll.top;
    else this.#scroll = { top: this.element.scrollTop, left: this.element.scrollLeft };
    const [top, bottom] = this.inSight;
    const [first, end] = [Math.max(0, top - SPARE_ROWS), Math.min(this.#count, bottom + SPARE_ROWS)];
    const numbers = Array.from({ length: end - first }, (_, offset) => first + offset);
    if (numbers.length && numbers.every((row) => this.#drawn.has(row))) return;
    const rows = await Promise.all(numbers.map((row) => this.#drawn.get(row) ?? this.#render(row)));
    if (drawing !== this.#drawings) return;
    this.#drawn = new Map(rows.map((drawn, offset) => [first + offset, drawn]));
    styled(fill(this.#window, rows), { top: first * ROW_PIXELS });
    if (this.#isScrollDue) this.element.scrollLeft = this.#scroll.left;
    this.#isScrollDue = false;
    // The selection may have changed while they were loaded.
    repaint(this.#window);
  }

  /**
   * Scrolls, if need be: just enough for a row that is next to those in sight, and further for others.
   * @param {number} row
   */
  reveal(row) {
    const [top, bottom] = this.inSight;
    if (row === top - 1) this.element.scrollTop = row * ROW_PIXELS;
    else if (row === bottom) this.element.scrollTop = (row + 1) * ROW_PIXELS - this.element.clientHeight;
    else if (row < top || row > bottom) this.element.scrollTop = (row - (bottom - top) / 4) * ROW_PIXELS;
    this.#isScrollDue = false;
    return this.draw();
  }
}
