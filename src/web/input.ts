import { promisify } from 'node:util';
import express, { type Request, type Response } from 'express';
import { TooLarge, UserError } from '../common/errors.js';
import { isObject, parseJson } from '../common/json.js';
import { JSON_TYPE } from './media-types.js';

export const MAX_BODY_MB = 64;
const MAX_FORM_FIELDS = 10_000;
const FORM_TYPE = 'application/x-www-form-urlencoded';

export interface Input {
  params: Record<string, unknown>;
  /** The parameters whose names begin with a dot, under those names. */
  options: Record<string, unknown>;
  /** Where they came from. Outside JSON, every value is text or a list of texts. */
  source: 'json' | 'form' | 'query';
  /** The whole of a JSON body, which need not be an object. */
  body?: unknown;
}

const readBody = promisify(
  express.raw({ type: [JSON_TYPE, FORM_TYPE], limit: `${MAX_BODY_MB}mb` }),
);
const utf8 = new TextDecoder('utf-8', { fatal: true });

/** As in Disbatch, `;` separates too, and a repeated name makes a list. */
function parseFields(text: string): Record<string, unknown> {
  const pairs = text.split(/[&;]/, MAX_FORM_FIELDS + 1);
  if (pairs.length > MAX_FORM_FIELDS) {
    throw new TooLarge(`at most ${MAX_FORM_FIELDS} fields are read`);
  }
  const fields = new Map<string, string[]>();
  for (const [name, value] of new URLSearchParams(pairs.join('&'))) {
    if (name === '__proto__') throw new UserError('the key __proto__ is not allowed');
    if (!fields.has(name)) fields.set(name, []);
    fields.get(name)?.push(value);
  }
  return Object.fromEntries(
    [...fields].map(([name, all]) => [name, all.length > 1 ? all : all[0]]),
  );
}

function split(fields: unknown, source: Input['source']): Input {
  const entries = isObject(fields) ? Object.entries(fields) : [];
  return {
    params: Object.fromEntries(entries.filter(([name]) => !name.startsWith('.'))),
    options: Object.fromEntries(entries.filter(([name]) => name.startsWith('.'))),
    source,
  };
}

export function queryInput({ originalUrl }: Request): Input {
  const start = originalUrl.indexOf('?');
  return split(start < 0 ? {} : parseFields(originalUrl.slice(start + 1)), 'query');
}

function decode(body: Buffer): string {
  try {
    return utf8.decode(body);
  } catch {
    throw new UserError('the body is not valid UTF-8');
  }
}

/** Parameters come from one place: a JSON or form body, on any method, or else the query string. */
export async function readInput(req: Request, res: Response): Promise<Input> {
  await readBody(req, res);
  const sent: unknown = req.body;
  // A host app's parser may have read the body before us.
  const isParsed = isObject(sent) || Array.isArray(sent);
  if (!isParsed && !(Buffer.isBuffer(sent) && sent.length > 0)) return queryInput(req);

  if (req.is(FORM_TYPE)) return split(isParsed ? sent : parseFields(decode(sent)), 'form');
  const body = isParsed ? sent : parseJson(decode(sent));
  return { ...split(body, 'json'), body };
}
