import { ObjectId, type Document } from 'mongodb';

export const HEX_ID = /^[0-9a-fA-F]{24}$/;

/** The id that `text` spells, if it is 24 hex digits. */
export function parseId(text: unknown): ObjectId | undefined {
  return typeof text === 'string' && HEX_ID.test(text) ? new ObjectId(text) : undefined;
}

/** Fields for a pipeline's `$set`, where a user's `$name` would otherwise read a field. */
export function literals(fields: Document): Document {
  const entries = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]: [string, unknown]) => [name, { $literal: value }]);
  return Object.fromEntries(entries) as Document;
}

/** A stored limit, which Disbatch may have kept as text or `true`. Anything else is no number. */
export function readLimit(value: unknown): number | null {
  if (value === true) return 1;
  const number = typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value;
  if (typeof number !== 'number' || !(Math.abs(number) < 2 ** 53)) return null;
  return Math.max(0, Math.trunc(number));
}

/** The same reading inside a pipeline. */
export function limitExpression(field: string, otherwise: unknown): Document {
  return { $convert: { input: field, to: 'long', onError: otherwise, onNull: otherwise } };
}
