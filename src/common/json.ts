import { isInteger, isSafeNumber, parse, stringify } from 'lossless-json';
import { BSON, DBRef, Long, ObjectId } from 'mongodb';
import { mapValues } from './collections.js';
import { messageOf, UserError } from './errors.js';

export const MAX_DEPTH = 64;

// Text without these holds no number that JSON.parse would round.
const LONG_NUMBER = /\d(?:\.?\d){15}|\d[eE][-+]?\d{3}/;
const DOUBLE_DIGITS = 17;

export function isObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  // Not a comparison with Object.prototype, which fails for objects of another realm.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function significantDigits(text: string): string {
  return /[1-9](\d*[1-9])?/.exec(text.replace(/[eE].*|\./g, ''))?.[0] ?? '';
}

function fitsDouble(text: string): boolean {
  const digits = significantDigits(text);
  if (digits.length > DOUBLE_DIGITS) return false;
  if (isSafeNumber(text, { approx: true })) return true;
  // That test refuses all beyond 2^53, and C's way of writing 0.3, which is 0.29999999999999999.
  const number = Number(text);
  const spellings = [String(number), number.toPrecision(digits.length || 1)];
  return spellings.map(significantDigits).includes(digits);
}

/** The number that `text` spells: a bigint where a double would round it. */
export function parseNumber(text: string): number | bigint {
  const number = Number(text);
  if (isInteger(text)) {
    if (Number.isSafeInteger(number)) return number;
    if (text.length <= 20 && BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return BigInt(text);
    throw new UserError(
      `the integer ${text.slice(0, 40)} does not fit in 64 bits; send it as text`,
    );
  }
  if (!fitsDouble(text)) {
    throw new UserError(`the number ${text.slice(0, 40)} does not fit a double; send it as text`);
  }
  return number;
}

function checkShape(value: unknown, depth: number): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > MAX_DEPTH) throw new UserError(`JSON is nested more than ${MAX_DEPTH} levels deep`);
  if (Object.hasOwn(value, '__proto__')) throw new UserError('the key __proto__ is not allowed');
  for (const member of Object.values(value)) checkShape(member, depth + 1);
}

/** Parses users' JSON, keeping 64-bit integers exact. */
export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new UserError(`invalid JSON: ${messageOf(error)}`);
  }
  checkShape(value, 1);
  if (!LONG_NUMBER.test(text)) return value;
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

/** Replaces BSON's own types with their JSON forms. Dates and bigints stay as they are. */
export function plain(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(plain);
  if (isObject(value)) return mapValues(value, plain);
  if (value instanceof ObjectId) return { $oid: value.toHexString() };
  if (value instanceof Long) return value.toBigInt();
  if (value instanceof DBRef) return plain(value.toJSON());
  if (value instanceof BSON.BSONValue || value instanceof RegExp) {
    return BSON.EJSON.serialize(value);
  }
  return value;
}

/** JSON text for anything read from the database, with 64-bit integers exact. */
export function toJson(value: unknown, { pretty = false }: { pretty?: boolean } = {}): string {
  const simple = plain(value) ?? null;
  const indent = pretty ? 3 : undefined;
  try {
    return JSON.stringify(simple, null, indent);
  } catch {
    // The built-in writer is several times faster, but refuses a bigint.
    return stringify(simple, null, indent) as string;
  }
}

/** Text as it is, and any other value as JSON. */
export function asText(value: unknown): string {
  return typeof value === 'string' ? value : toJson(value);
}
