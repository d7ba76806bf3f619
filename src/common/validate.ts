import { closest } from 'fastest-levenshtein';
import { z } from 'zod';
import { UserError } from './errors.js';

/** A refusal that a form can show beside its field. `path` is dotted, as in `triggers.0.cron`. */
export class InvalidField extends UserError {
  constructor(
    message: string,
    readonly path: string,
    readonly complaint: string,
  ) {
    super(message);
  }
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_type' && issue.input === undefined) return 'is required';
  if (issue.code !== 'unrecognized_keys' || !(issue.inst instanceof z.ZodObject)) return undefined;
  const key = (issue.keys[0] as string).slice(0, 100);
  const nearest = closest(key, Object.keys(issue.inst.shape));
  return `has the unknown key "${key}"; did you mean "${nearest}"?`;
}

/** Of a union's complaints, the one from the choice that the value came closest to. */
function mostExact(issue: z.core.$ZodIssue): z.core.$ZodIssue {
  if (issue.code !== 'invalid_union') return issue;
  const inner = issue.errors
    .flat()
    .find(({ code, path }) => path.length > 0 || code === 'unrecognized_keys');
  return inner ? mostExact({ ...inner, path: [...issue.path, ...inner.path] }) : issue;
}

/** Parses `value`, or throws a UserError that names the field at fault. `name` is the whole. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  name = 'the request',
): z.output<Schema> {
  const result = schema.safeParse(value, { error: explain });
  if (result.success) return result.data;

  // A misspelt key usually explains the missing one that is reported with it.
  const { issues } = result.error;
  const first = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0];
  const { path, message } = mostExact(first as z.core.$ZodIssue);
  const field = z.core.toDotPath(path) || name;
  const separator = /^[a-z]/.test(message) ? ' ' : ': ';
  throw new InvalidField(field + separator + message, path.join('.'), message);
}

/** An integer, which forms and query strings send as digits. */
export function integer(error: string, min = 0, max = 2 ** 31 - 1): z.ZodType<number> {
  return z.preprocess(
    (value) => (typeof value === 'string' && /^\s*-?\d+\s*$/.test(value) ? Number(value) : value),
    z.int({ error }).min(min, { error }).max(max, { error }),
  );
}

/** One of some words, which a refusal lists. */
export function oneOf<const Words extends readonly string[]>(
  words: Words,
): z.ZodEnum<z.core.util.ToEnum<Words[number]>> {
  return z.enum(words, { error: `must be one of ${words.join(', ')}` });
}

/** The first key of `input` that `schema` does not have. */
export function unknownKey({ shape }: z.ZodObject, input: object): string | undefined {
  return Object.keys(input).find((key) => !Object.hasOwn(shape, key));
}

const SWITCHES = new Map<unknown, boolean>([
  ...[1, '1', 'true', 'on'].map((word) => [word, true] as const),
  ...[0, '0', 'false', 'off'].map((word) => [word, false] as const),
]);

/** A boolean, which forms and query strings send as a word or a digit. */
export const flag = z.preprocess(
  (value) => SWITCHES.get(value) ?? value,
  z.boolean({ error: 'must be true or false' }),
);

/** A setting that null, or a form's empty field, takes away. */
export function removable<Schema extends z.ZodType>(
  schema: Schema,
): z.ZodType<z.output<Schema> | null> {
  return z.preprocess((value) => (value === '' ? null : value), schema.nullable());
}

const instantError = {
  error: 'must be a time with an offset, such as 2030-01-31T22:00:00Z, or epoch seconds',
};

/** Fewer digits are more likely a year or a date, such as 20300131. */
const EPOCH_TEXT = /^\d{9,}(\.\d+)?$/;

/** An instant with its offset, or seconds since 1970, which forms and query strings send as digits. */
export const instant = z
  .preprocess(
    (value) => (typeof value === 'string' && EPOCH_TEXT.test(value) ? Number(value) : value),
    z.union(
      [
        z.date(),
        z.iso.datetime({ offset: true, ...instantError }),
        z.number().min(0, instantError).max(1e11, instantError),
      ],
      instantError,
    ),
  )
  .transform((value) => new Date(typeof value === 'number' ? value * 1000 : value));
