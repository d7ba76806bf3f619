import { z } from 'zod';
import { durationMs, durationText } from '../common/duration.js';
import { messageOf } from '../common/errors.js';
import { isObject } from '../common/json.js';
import { integer } from '../common/validate.js';
import type { Params } from '../tasks/task.js';
import type { Dialect } from './cron/fields.js';
import { parseCron } from './cron/parse.js';

/** Why a text is not a cron expression, if it is not. */
export function cronFault(text: string, only?: Dialect): string | undefined {
  try {
    parseCron(text, only);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

export function cronText(only?: Dialect): z.ZodString {
  return z.string({ error: 'must be a cron expression' }).superRefine((text, check) => {
    const fault = cronFault(text, only);
    if (fault) check.addIssue(`is not a valid cron expression: ${fault}`);
  });
}

const delayError = 'must be a whole number of s, m, h or d above 0, such as 7m';

export const retryDelay = z
  .string({ error: delayError })
  .regex(/^\d+[smhd]$/, { error: delayError })
  .refine((text) => Boolean(durationMs(text)), { error: delayError });

export const count = integer('must be a whole number, 0 or more');

/** A duration, or a number of milliseconds. */
export const period = z.preprocess(
  (value) => {
    if (typeof value !== 'number') return value;
    return value % 1000 === 0 ? `${value / 1000}s` : `${value}ms`;
  },
  durationText.refine((text) => durationMs(text) !== 0, { error: 'must not be 0' }),
);

export const jsonObject = z
  .custom<Params>(isObject, { error: 'must be an object' })
  .meta({ type: 'object' });

/** The name of one of a table's entries. */
export function keyOf<Name extends string>(table: Record<Name, unknown>): z.ZodType<Name> {
  const names = Object.keys(table) as Name[];
  return z.literal(names, { error: `must be one of ${names.join(', ')}` });
}
