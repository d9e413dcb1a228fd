// Draws one line of any stage: coloured, tinted like its source line, and linked to its counterparts.

import { tokenise } from "#colour";
import { div, grouped, span, styled } from "#dom";
import { linked, linkOf } from "#selection";

/** A table of data can be one line of a megabyte. */
const MOST_COLUMNS = 4000;

/** Neighbouring source lines get hues that are far apart. */
const HUE_STEP = 137.5;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {string} text
 * @param {string} language
 * @param {boolean} [isInComment]
 */
function pieces(text, language, isInComment) {
  const shown = text.length > MOST_COLUMNS ? `${text.slice(0, MOST_COLUMNS)} …` : text;
  return tokenise(shown, language, isInComment).map((token) => ({ ...token, node: span(token.style, token.text) }));
}

/** @type {(text: string, language: string) => HTMLElement} */
export const coloured = (text, language) =>
  span(
    "text",
    pieces(text, language).map(({ node }) => node),
  );

/**
 * @param {HTMLElement} row
 * @param {Place | undefined} place
 */
function tinted(row, place) {
  row.classList.toggle("tinted", !!place);
  return place ? styled(row, { "--hue": ((place[1] + place[0]) * HUE_STEP) % 360 }) : row;
}

/**
 * The cell that shows how often a line ran. Its heat is logarithmic, or one loop would leave all else cold.
 * @param {Line} line
 * @param {number} hottest
 */
export function heat({ count, estimate }, hottest) {
  if (count === undefined) return span("count");
  const text = (estimate ? "≈" : "") + (count < 100_000 ? grouped(count) : compact.format(count));
  return styled(span(count ? "count ran" : "count", text), { "--heat": Math.log1p(count) / Math.log1p(hottest || 1) });
}

/**
 * A line of a source file, in which each token can be selected.
 * @param {Line} line
 * @param {{ language: string, gutter: HTMLElement, file: number, row: number, isInComment?: boolean }} where
 */
export function sourceLine(line, { language, gutter, file, row, isInComment }) {
  const tokens = pieces(line.text, language, isInComment);
  for (const { start, text, style, node } of tokens) {
    if (style === "comment" || !text.trim()) continue;
    node.classList.add("part");
    linked(node, { places: [[file, row, start]], width: text.length, isSource: true, line });
  }
  const drawn = div(
    "row parted",
    gutter,
    span(
      "text",
      tokens.map(({ node }) => node),
    ),
  );
  tinted(drawn, line.compiled || line.count !== undefined ? [file, row, 0] : undefined);
  return linked(drawn, { places: [[file, row, 0]], width: Infinity, isSource: true, line });
}

/**
 * A line that a pass made. If it has several origins, each stretch can be selected by itself.
 * @param {Line} line
 * @param {{ language: string, gutter?: HTMLElement, owner?: string | null }} where
 */
export function madeLine(line, { language, gutter, owner }) {
  const [spans, link] = [line.spans ?? [], { ...linkOf(line), function: owner }];
  const tokens = pieces(line.text, language);
  const drawn = tinted(
    div(
      "row",
      gutter,
      span(
        "text",
        tokens.map(({ node }) => node),
      ),
    ),
    link.places[0],
  );
  if (spans.length < 2) return linked(drawn, link);
  let current = -1;
  for (const { start, text, node } of tokens) {
    while (spans[current + 1]?.[0] <= start) current += 1;
    if (current < 0 || !text.trim()) continue;
    node.classList.add("part");
    linked(node, { places: spans[current][1] });
  }
  drawn.classList.add("parted");
  return linked(drawn, { places: link.places });
}
