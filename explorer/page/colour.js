// Syntax colouring. A language is a list of patterns, of which the first that matches names a token.

/** @typedef {{ start: number, text: string, style: string }} Token */

/** @param {string} words */
const anyOf = (words) => new RegExp(`(?:${words.trim().split(/\s+/).join("|")})\\b`);

const STRING = /"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])+'/;
const NUMBER = /\d[\w.]*/;
const C_KEYWORD = anyOf(`asm auto break case const continue default do else enum extern for goto if inline register
  restrict return sizeof static struct switch typedef typeof union volatile while _[A-Z][a-z]\\w+`);
const C_TYPE = anyOf("char double float int long short signed unsigned void bool _Bool \\w+_t");
const REGISTER = anyOf(`zero ra sp gp tp fp pc f?[ast]\\d+ [xf]\\d+ vf?\\d+
  r[a-d]x r[sd]i r[sbi]p r\\d+ xmm\\d+`);

/** @type {[string, RegExp][]} */
const C_WORDS = [
  ["string", STRING],
  ["type", C_TYPE],
  ["keyword", C_KEYWORD],
  ["number", NUMBER],
];

/** @type {[string, RegExp][]} */
const OPERANDS = [
  ["string", STRING],
  ["keyword", /%\w+(?=\()/],
  ["register", /[%$][a-z]\w*/],
  ["register", REGISTER],
  ["label", /<[^<>\s]+>|\.L[\w.$]*/],
  ["number", /\$?-?\d\w*/],
];

/** @type {Record<string, [string, RegExp][]>} */
const LANGUAGES = {
  c: [
    ["comment", /\/\/.*|\/\*.*?(?:\*\/|$)/],
    ["directive", /(?<=^\s{0,80})#\s*\w+/],
    ["string", /(?<=include\s{0,8})<[^>]*>/],
    ...C_WORDS,
    ["name", /\w+(?=\()/],
  ],
  tokens: [["faint", /^.*?:\d+:\d+/], ["directive", /(?<=:\d+ {1,20})[a-z]+/], ...C_WORDS],
  tree: [["directive", /(?<=^ {0,130})[a-z][\w-]*/], ["type", /(?<= ): [^"]*$/], ...C_WORDS],
  ir: [
    ["string", STRING],
    ["register", /[%$][\w.]+/],
    ["name", /@[\w.$]+(?<!@f?[ast]\d+)|(?<=^function |call )[\w.$]+(?= [{[])/],
    ["label", /b\d+\b/],
    ["register", REGISTER],
    ["type", /[ifsu](?:8|16|32|64|128)\b/],
    ["keyword", /(?<=^|^ {2}| = )[a-z][\w.]*|function\b|data\b/],
    ["number", /-?\d[\w.]*/],
  ],
  assembly: [
    ["comment", /(?:#|\/\/).*|\/\*.*?(?:\*\/|$)/],
    ["label", /(?<=^\s{0,80})[\w.$]+:/],
    ["directive", /(?<=^\s{0,80}|:\s{1,80})\.\w+/],
    ["keyword", /(?<=^\s{0,80}|:\s{1,80})[a-zA-Z][\w.]*/],
    ...OPERANDS,
  ],
  listing: [
    ["comment", /\|.*\|$|(?<=\s)#\s.*/],
    ["heading", /^[a-z][a-z ]*?(?= [.\w/-]*[.(]| 0x|$)/],
    ["faint", /(?<=^ {4})[\da-f]{4,}(?= )/],
    ["bits", /(?<=^ {4}[\da-f]{4,16} {3})(?:[\da-f]{4,}(?= )|(?:[\da-f]{2} )+)/],
    ["bits", /(?<=^0x\w{1,16}: )[\da-f]+/],
    ["keyword", /(?<=^0x\w{1,16} {2}|[|:]\s{2,16})[a-z]\w*(?![\w:])/],
    ["directive", /(?:\^ )?R_[A-Z\d_]+|(?<= )\.[a-z][\w.]*/],
    ["keyword", /(?<=^ {4}[\da-f]{4,16} {3}(?:[\da-f]{4,20} {1,8})?)[a-z][\w.]*/],
    ["keyword", /(?<=^ {4}[\da-f]{4,16} {3}(?:[\da-f]{2} ){1,15} {1,24})[a-z][\w.]*/],
    ["label", /(?<=^ {2})[\w.$]+:$/],
    ...OPERANDS,
  ],
};

/** Each language as one pattern, with a group for each of its own and then one for any other token. */
const SCANNERS = Object.fromEntries(
  Object.entries(LANGUAGES).map(([name, patterns]) => {
    const groups = patterns.map(([, pattern]) => `(${pattern.source})`);
    return [
      name,
      new RegExp(`${groups.join("|")}|([\\p{L}\\w$]+|\\s+|[-+*/%&|^<>=!]+?(?=/[/*]|[^-+&|<>=]|$)|.)`, "gsu"),
    ];
  }),
);

/** @param {string} kind */
export function languageOf(kind) {
  if (kind === "c-source" || kind === "pp-tokens") return "c";
  if (kind === "tokens") return "tokens";
  if (kind.endsWith("ast")) return "tree";
  if (/\bir$/.test(kind) || kind === "source") return "ir";
  return kind === "assembly" || kind.endsWith("source") ? "assembly" : "listing";
}

/**
 * All of a line, as tokens.
 * @param {string} text
 * @param {string} language
 * @param {boolean} isInComment whether the line starts within a comment
 * @returns {Token[]}
 */
export function tokenise(text, language, isInComment = false) {
  const comment = isInComment ? (/.*?(?:\*\/|$)/s.exec(text)?.[0] ?? "") : "";
  const tokens = comment ? [{ start: 0, text: comment, style: "comment" }] : [];
  const scanner = SCANNERS[language];
  scanner.lastIndex = comment.length;
  for (const match of text.matchAll(scanner)) {
    const style = LANGUAGES[language][match.slice(1).findIndex((group) => group !== undefined)]?.[0] ?? "";
    tokens.push({ start: match.index, text: match[0], style });
  }
  return tokens;
}

/**
 * Whether each line of a stretch of C starts within a comment.
 * @param {string[]} lines
 */
export function commentStates(lines) {
  // The lines before the stretch are not loaded. But a comment that ends before any starts was open.
  let isOpen = /\/\*|\*\//.exec(lines.join("\n"))?.[0] === "*/";
  return lines.map((line) => {
    const wasOpen = isOpen;
    if (!/\/\*|\*\//.test(line)) return wasOpen;
    const last = tokenise(line, "c", wasOpen).at(-1);
    isOpen = last?.style === "comment" && !last.text.startsWith("//") && !last.text.endsWith("*/");
    return wasOpen;
  });
}
