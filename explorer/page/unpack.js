// Reads lines from a blob. `src/lines.rs` describes the format, and `src/payload.rs` its wrapping in a file.

const [ESCAPE, NUMBER, STRETCH, OWN_PLACE, ADDRESS, TARGET, NEWLINE] = [0, 1, 2, 3, 4, 5, 10];
const [HAS_ADDRESS, HAS_COUNT, IS_ESTIMATE, IS_COMPILED, SHOWS_BITS] = [1, 2, 4, 8, 16];
const [IS_ADDED, IS_REMOVED, STARTS_HUNK] = [32, 64, 128];
const COLUMNS = 4;

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** @param {number} zigzag */
const signed = (zigzag) => (zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2);

class Reader {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  byte() {
    return this.bytes[this.at++];
  }

  unsigned() {
    for (let number = 0, scale = 1; ; scale *= 0x80) {
      const byte = this.byte();
      number += (byte & 0x7f) * scale;
      if (!(byte & 0x80)) return number;
    }
  }

  signed() {
    return signed(this.unsigned());
  }
}

/**
 * The bytes of one line of a file's payload.
 * @param {string} text
 */
export async function inflate(text) {
  const words = new DataView(new ArrayBuffer(4 * Math.ceil(text.length / 5)));
  for (let group = 0; 5 * group < text.length; group++) {
    let word = 0;
    for (let at = 5 * group; at < 5 * group + 5; at++) {
      const letter = at < text.length ? text.charCodeAt(at) : 125;
      word = 85 * word + letter - (letter > 60 ? 41 : 40);
    }
    words.setUint32(4 * group, word);
  }
  const deflated = new Blob([words.buffer.slice(0, Math.floor((4 * text.length) / 5))]);
  const inflated = deflated.stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(inflated).arrayBuffer());
}

/** @type {(blob: Uint8Array, position: number) => Reader[]} */
function columnsOf(blob, position) {
  const head = new Reader(blob);
  const count = head.unsigned();
  const sizes = Array.from({ length: COLUMNS * count }, () => head.unsigned());
  const columns = [];
  for (let column = 0, start = head.at; column < COLUMNS; column++) {
    for (let other = 0; other < count; start += sizes[COLUMNS * other++ + column]) {
      if (other === position) columns.push(new Reader(blob.subarray(start, start + sizes[COLUMNS * other + column])));
    }
  }
  return columns;
}

/**
 * Gives the function that reads the places of the next stretch, which starts this far after the one before.
 * @param {Reader} column
 * @returns {(advance: number) => Place[]}
 */
function placeReader(column) {
  /** @type {Place[]} */
  const last = [0, 1].map(() => [0, 0, 0]);
  return (advance) => {
    /** @type {Place[]} */
    const places = [];
    for (let code = column.unsigned() - 1; code >= 0; code = code % 2 ? column.unsigned() - 1 : -1) {
      let [file, row, start] = last[places.length];
      const distance = signed(Math.floor(code / 4));
      if (code & 2) {
        const both = column.unsigned();
        [file, row, start] = [both % 2 ? column.unsigned() : file, row + distance, Math.floor(both / 2)];
      } else start += advance + distance;
      places.push((last[places.length] = [file, row, start]));
    }
    return places;
  };
}

/**
 * Adds to each line what the last column says of it.
 * @type {(lines: Line[], notes: Reader) => void}
 */
function annotate(lines, notes) {
  let [address, count] = [0, 0];
  for (const line of lines) {
    const flags = notes.byte();
    if (flags & HAS_ADDRESS) [line.address, line.instructions] = [(address += notes.signed()), notes.unsigned()];
    if (flags & HAS_COUNT) line.count = count += notes.signed();
    if (flags & IS_ESTIMATE) line.estimate = true;
    if (flags & IS_COMPILED) line.compiled = true;
    if (flags & SHOWS_BITS) line.bits = /^ +\w+ +([\da-f]{4,}\b|[\da-f]{2}( [\da-f]{2}\b)*)/.exec(line.text)?.[1];
    if (flags & (IS_ADDED | IS_REMOVED)) line.sign = flags & IS_ADDED ? "+" : "-";
    if (flags & STARTS_HUNK) line.startsHunk = true;
  }
}

/**
 * The lines at a position in a blob.
 * @param {Uint8Array} blob
 * @param {number} position
 * @param {(file: number) => string} nameOf
 */
export function unpackLines(blob, position, nameOf) {
  const [characters, numbers, placeColumn, notes] = columnsOf(blob, position);
  const [all, readPlaces] = [decoder.decode(characters.bytes), placeReader(placeColumn)];
  /** @type {Line[]} */
  const lines = [];
  /** @type {Record<string, number>} by the character before */
  const lastNumbers = {};
  /** @type {NonNullable<Line["spans"]>} */
  let spans = [];
  let [text, copied, address] = ["", 0, 0];
  for (let at = 0; at < all.length; at++) {
    const control = all.charCodeAt(at);
    if (control > TARGET && control !== NEWLINE) continue;
    text += all.slice(copied, at);
    copied = at + 1;
    if (control === ESCAPE) at += 1;
    else if (control === NUMBER) text += lastNumbers[all[at - 1]] = (lastNumbers[all[at - 1]] ?? 0) + numbers.signed();
    else if (control === STRETCH) spans.push([text.length, readPlaces(text.length - (spans.at(-1)?.[0] ?? 0))]);
    else if (control === ADDRESS) text += (address += numbers.signed()).toString(16).padStart(4, "0");
    else if (control === TARGET) text += (address + numbers.signed()).toString(16);
    else if (control === OWN_PLACE) {
      const [file, row, column] = spans[spans.length - 1][1][0];
      text += `${nameOf(file)}:${row + 1}:${column + 1}`;
    } else {
      lines.push({ text, spans });
      [text, spans] = ["", []];
    }
  }
  annotate(lines, notes);
  return lines;
}
