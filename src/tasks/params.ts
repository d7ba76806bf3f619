import { BSON } from 'mongodb';
import { TooLarge, UserError } from '../common/errors.js';
import { isObject, MAX_DEPTH } from '../common/json.js';
import type { Params, Task } from './task.js';

export const MAX_PARAMS_BYTES = 4 * 2 ** 20;

const LONE_SURROGATE = /\p{Surrogate}/u;
/** The driver reads an object with one of these as something other than data. */
const RESERVED_KEYS = new Set(['_bsontype', '__proto__']);

function refuse(path: string, reason: string): never {
  throw new UserError(`${JSON.stringify(path.slice(0, 200))} cannot be stored: ${reason}`);
}

function storableNumber(number: number, path: string): number | bigint {
  if (!Number.isFinite(number)) refuse(path, 'it is not a finite number');
  // The driver would store a large integer as a double, which Perl reads as one.
  const isLarge = Number.isSafeInteger(number) && number !== (number | 0);
  return isLarge ? BigInt(number) : number;
}

function storableObject(object: Params, path: string, depth: number): Params {
  // The driver reads this shape as a reference, and would hand back `a.b` as two fields.
  if (typeof object.$ref === 'string' && object.$id != null && /^[^.]*\.[^.]*$/.test(object.$ref)) {
    refuse(`${path}.$ref`, 'beside $id, it is read as a database and a collection');
  }
  const copy: Params = {};
  for (const [key, value] of Object.entries(object)) {
    const inner = `${path}.${key}`;
    if (key.includes('\0')) refuse(inner, 'its name holds a NUL character');
    if (LONE_SURROGATE.test(key)) refuse(inner, 'its name is not valid Unicode');
    if (RESERVED_KEYS.has(key)) refuse(inner, 'its name is reserved');
    if (value !== undefined) copy[key] = storable(value, inner, depth + 1);
  }
  return copy;
}

function storable(value: unknown, path: string, depth: number): unknown {
  if (depth > MAX_DEPTH) refuse(path, `it is nested more than ${MAX_DEPTH} levels deep`);
  switch (typeof value) {
    case 'string':
      return LONE_SURROGATE.test(value) ? refuse(path, 'it is not valid Unicode') : value;
    case 'number':
      return storableNumber(value, path);
    case 'bigint':
      return BigInt.asIntN(64, value) === value ? value : refuse(path, 'it exceeds 64 bits');
    case 'function':
    case 'symbol':
      return refuse(path, `it is a ${typeof value}`);
  }
  if (Array.isArray(value)) {
    return value.map((item, index) => storable(item ?? null, `${path}.${index}`, depth + 1));
  }
  return isObject(value) ? storableObject(value, path, depth) : value;
}

/** `values` as they are to be stored, and their size. What would not come back whole is refused. */
export function checkValues(
  values: Params,
  name = 'params',
  maxBytes = MAX_PARAMS_BYTES,
): { values: Params; bytes: number } {
  const checked = storableObject(values, name, 1);
  const bytes = BSON.calculateObjectSize(checked);
  if (bytes > maxBytes) {
    throw new TooLarge(`${name} take ${bytes} bytes, and the limit is ${maxBytes}`);
  }
  return { values: checked, bytes };
}

const MAX_DOTTED_BYTES = 256 * 2 ** 10;

/** A searchable copy of the values that sit under a name with a dot, if there are any. */
export function dottedParams(params: Params): Task['dotted_params'] {
  const found: NonNullable<Task['dotted_params']> = [];
  let room = MAX_DOTTED_BYTES;
  const visit = (object: Params, prefix: string, isUnderDot: boolean): void => {
    for (const [key, value] of Object.entries(object)) {
      const isDotted = isUnderDot || key.includes('.');
      if (isObject(value)) {
        visit(value, `${prefix}${key}.`, isDotted);
      } else if (isDotted) {
        const entry = { path: prefix + key, value };
        const bytes = BSON.calculateObjectSize(entry);
        if (bytes > room) continue;
        room -= bytes;
        found.push(entry);
      }
    }
  };
  visit(params, '', false);
  return found.length > 0 ? found : undefined;
}
