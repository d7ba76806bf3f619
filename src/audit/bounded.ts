import { isObject } from '../common/json.js';
import { clip } from '../common/text.js';

const MAX_TEXT = 2000;
const MAX_CHARACTERS = 32_000;
const MAX_DEPTH = 20;
/** What any value counts for, so that many small ones use up the room too. */
const VALUE_COST = 16;
const CUT = '…';

/** A copy of bounded size that BSON can hold. Keys stay above their values, for redaction. */
export function bounded(whole: unknown): unknown {
  let room = MAX_CHARACTERS;

  function visit(value: unknown, depth: number): unknown {
    room -= VALUE_COST;
    if (typeof value === 'string') {
      room -= Math.min(value.length, MAX_TEXT);
      return clip(value, MAX_TEXT);
    }
    if (!Array.isArray(value) && !isObject(value)) return value;
    if (depth >= MAX_DEPTH) return CUT;
    const members: [string, unknown][] = [];
    for (const [key, member] of Object.entries(value)) {
      room -= key.length;
      if (room <= 0) {
        members.push([CUT, CUT]);
        break;
      }
      const name = key === '_bsontype' ? `${key} ` : key.replaceAll('\0', '\ufffd');
      members.push([name, visit(member, depth + 1)]);
    }
    return Array.isArray(value) ? members.map(([, item]) => item) : Object.fromEntries(members);
  }
  return visit(whole, 0);
}
