// The pane that shows a source file, or the text form of any artifact.

import { commentStates, languageOf } from "#colour";
import { files, forms, loadLines, needsOf, successorOf } from "#data";
import { clamp, grouped, menu, offer, onListKeys, span, styled } from "#dom";
import { heat, madeLine, sourceLine } from "#lines";
import { Rows } from "#rows";
import { search, searchBelow, searchFiles, selected, selectElement } from "#selection";

/** How much of its line stays in sight beside a selected token. */
const MARGIN_PIXELS = 32;

/** @type {WeakMap<Line[], boolean[]>} */
const comments = new WeakMap();

/**
 * @param {Sheet} sheet
 * @param {number} row
 */
async function drawRow({ listing, starts, kind, file }, row) {
  const chunk = starts.findLastIndex((start) => start <= row);
  const lines = await loadLines(listing.chunks[chunk].stored);
  const [offset, language] = [row - starts[chunk], languageOf(kind)];
  const count = listing.hottest !== null && heat(lines[offset], listing.hottest);
  const gutter = span("gutter", span("number-of-line", String(row + 1)), count);
  if (file === null) return madeLine(lines[offset], { language, gutter, owner: listing.chunks[chunk].function });
  if (language === "c" && !comments.has(lines)) comments.set(lines, commentStates(lines.map((line) => line.text)));
  return sourceLine(lines[offset], { language, gutter, file, row, isInComment: comments.get(lines)?.[offset] });
}

/**
 * @param {Sheet} sheet
 * @param {{ top: number, left: number }} [scroll]
 * @returns {Pane}
 */
export function textPane(sheet, scroll) {
  const family = sheet.file === null ? forms.filter((form) => form.kind === sheet.kind) : files;
  const title = span("");
  const chooser = menu("File and form", (position) => {
    show(family[position]);
    if (sheet.file === null) follow();
  });
  /** The row from which the keys move. */
  let cursor = -1;
  const rows = new Rows(async (row) => {
    const drawn = await drawRow(sheet, row);
    drawn.classList.toggle("cursor", row === cursor);
    drawn.addEventListener("click", () => moveCursor(row));
    return drawn;
  });
  const rowCount = () => sheet.starts[sheet.starts.length - 1];

  /** @param {number} row */
  function moveCursor(row) {
    rows.drawn(cursor)?.classList.remove("cursor");
    rows.drawn(row)?.classList.add("cursor");
    cursor = row;
    return rows.reveal(row);
  }

  /** @param {Element | null | undefined} part */
  function scrollTo(part) {
    // The gutter covers what scrolls to the left.
    const covered = rows.element.querySelector(".gutter")?.clientWidth ?? 0;
    styled(rows.element, { "scroll-padding-left": covered + MARGIN_PIXELS, "scroll-padding-right": MARGIN_PIXELS });
    part?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /**
   * @param {Sheet} next
   * @param {typeof scroll} [from]
   */
  function show(next, from) {
    [sheet, cursor] = [next, -1];
    title.textContent = rows.element.ariaLabel = sheet.kind;
    chooser.selectedIndex = family.indexOf(sheet);
    styled(rows.element, {
      "--digits": String(rowCount()).length,
      "--count-digits": clamp(grouped(sheet.listing.hottest ?? 0).length, 3, 6),
    });
    rows.reset(rowCount(), from);
  }

  /** @param {boolean} isNext */
  async function find(isNext) {
    const place = selected?.places[0];
    if (sheet.file !== null) return place && { sheet: files[place[0]], row: place[1] };
    const [top, bottom] = rows.inSight;
    if (isNext) return (await search(sheet, (row) => row >= bottom)) ?? search(sheet);
    const best = await searchFiles(sheet, family);
    if (!best && selected?.function && selected.width === Infinity) return searchBelow(sheet);
    const near = best?.sheet === sheet && !selected?.function && (await search(sheet, (row) => row >= top));
    return near && near.row < bottom && near.strength === best.strength ? near : best;
  }

  async function follow(isNext = false) {
    const [link, found] = [selected, await find(isNext)];
    if (!found || link !== selected) return;
    if (found.sheet !== sheet) show(found.sheet);
    await moveCursor(found.row);
    rows.element.scrollLeft = 0;
    scrollTo(rows.drawn(found.row)?.querySelector(".part.counterpart"));
  }

  onListKeys(rows.element, async (distance) => {
    const row = clamp(cursor + distance, 0, rowCount() - 1);
    await moveCursor(row);
    const drawn = row < rowCount() && (await drawRow(sheet, row));
    if (drawn && row === cursor) selectElement(drawn, rows.element);
  });
  rows.element.addEventListener("keydown", async (event) => {
    const distance = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!distance || cursor < 0) return;
    // The row may have been scrolled away. One without tokens leaves the key to the browser, which scrolls.
    if (rows.drawn(cursor)?.querySelector(".part") === null) return;
    event.preventDefault();
    await moveCursor(cursor);
    const parts = [...(rows.drawn(cursor)?.querySelectorAll(".part") ?? [])];
    if (!parts.length) return;
    const isLit = (/** @type {Element} */ part) => part.classList.contains("counterpart");
    const from = distance < 0 ? parts.findIndex(isLit) : parts.findLastIndex(isLit);
    const part = parts[clamp(from + distance, 0, parts.length - 1)];
    selectElement(part);
    scrollTo(part);
  });

  offer(
    chooser,
    family.map((member) => member.label),
    0,
  );
  chooser.disabled = family.length < 2;
  show(sheet, scroll);
  return {
    title,
    isArtifact: true,
    controls: [chooser],
    body: rows.element,
    follow,
    needs: () => needsOf(sheet),
    copy: () => textPane(sheet),
    renew() {
      const next = successorOf(sheet);
      return next && textPane(next, rows.scroll);
    },
  };
}
