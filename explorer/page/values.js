// Writes the bits of a register or of memory as the number that they most likely are.

import { index } from "#data";

const wordBytes = () => (index.target.endsWith("32") ? 4 : 8);

/** Larger values that fill a register are mostly addresses, whose decimal form helps nobody. */
const SMALL = 1n << 16n;

/**
 * @param {string} digits
 * @param {number} size in bytes
 */
export function integer(digits, size = wordBytes()) {
  const signed = BigInt.asIntN(8 * size, BigInt(digits));
  const isDecimal = size < wordBytes() || (-(1n << 32n) < signed && signed < SMALL);
  return isDecimal ? String(signed) : `0x${BigInt(digits).toString(16)}`;
}

/**
 * The shortest decimal form of a `float` or a `double`, with a point so that it is not taken for an integer.
 * @param {string} digits
 * @param {number} size in bytes
 */
function real(digits, size) {
  const bits = new DataView(new ArrayBuffer(8));
  bits.setBigUint64(0, BigInt(digits), true);
  let value = bits.getFloat64(0, true);
  if (size === 4) {
    const exact = bits.getFloat32(0, true);
    const shorter = Array.from({ length: 9 }, (_, less) => Number(exact.toPrecision(less + 1)));
    value = exact && (shorter.find((candidate) => Math.fround(candidate) === exact) ?? exact);
  }
  return Object.is(value, -0) ? "-0.0" : String(value).replace(/^-?\d+$/, "$&.0");
}

/**
 * Eight bytes that passed through an integer register, as a `double` if they can hardly be anything else: no
 * address or small number has the exponent of an everyday one, and few others have so short a decimal form.
 * @param {string} digits
 */
function integerOrDouble(digits) {
  const text = real(digits, 8);
  const value = Math.abs(Number(text));
  return value > 1e-12 && value < 1e12 && Number(value.toPrecision(15)) === value ? text : integer(digits);
}

/** @type {(name: string, digits: string) => string} */
export function registerValue(name, digits) {
  if (/^%?([er]?sp|pc)$/.test(name)) return `0x${BigInt(digits).toString(16)}`;
  // A `float` is kept with all ones above it.
  if (/^f[ast]\d+$/.test(name)) return real(digits, BigInt(digits) >> 32n === 0xffffffffn ? 4 : 8);
  return integerOrDouble(digits);
}

/**
 * What an instruction has stored.
 * @param {Instruction} instruction
 * @param {string} digits
 * @param {number} size in bytes
 */
export function storedValue({ text }, digits, size) {
  if (/^(c\.)?fs[wd]/.test(text)) return real(digits, size);
  return size === 8 ? integerOrDouble(digits) : integer(digits, size);
}

/** @type {(digits: string, size: number) => string} the other ways to read some bytes */
export const readings = (digits, size) =>
  size < 4 ? digits : `${digits}; as a ${size === 4 ? "float" : "double"}, ${real(digits, size)}`;
