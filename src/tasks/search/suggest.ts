import { UserError } from '../../common/errors.js';
import { isObject } from '../../common/json.js';
import type { Context } from '../../database/context.js';
import { parseId } from '../../database/expressions.js';
import { BY_QUEUE, hint } from '../../database/layout.js';
import { asUserQuery } from '../../database/query-safety.js';
import { countDocuments } from '../../database/query.js';
import { allNodes } from '../../nodes/node.js';
import { allQueues, findQueue } from '../../queues/queue.js';
import { batchOf } from '../ids.js';
import { redactionFor } from '../redact.js';
import { STATES } from '../status.js';
import { taskCollection } from '../task.js';
import { readTerms, writeTerm } from './box.js';
import { ifQuick } from './counts.js';
import { SEARCH_FIELDS } from './fields.js';
import { taskQuery } from './filter.js';
import { PARAM } from './parts.js';

const MAX_SUGGESTIONS = 12;
const MAX_NAMES = 40;
const SAMPLED = 20;
const AGES = ['10m', '1h', '24h', '7d'];

function pathsIn(value: unknown, path: string): string[] {
  if (!isObject(value)) return [path];
  return Object.entries(value).flatMap(([key, member]) => pathsIn(member, `${path}.${key}`));
}

/** The params that the latest tasks have, and a task of each of the latest queues. */
async function paramFields(context: Context): Promise<string[]> {
  if (!context.config.index_params) return [];
  const tasks = taskCollection(context);
  const projection = { params: 1 };
  const queues = (await allQueues(context)).slice(-SAMPLED);
  const samples = await Promise.all([
    tasks.find({}, { projection, sort: { _id: -1 }, limit: SAMPLED }).toArray(),
    ...queues.map(({ _id }) =>
      tasks.findOne({ queue: _id }, { projection, ...hint(context.db, BY_QUEUE) }),
    ),
  ]);
  const fields = new Set(samples.flat().flatMap((task) => pathsIn(task?.params, 'params')));
  const redaction = redactionFor(context);
  const shown = [...fields].filter((field) => field.startsWith(PARAM) && !redaction.hides(field));
  return shown.slice(0, MAX_NAMES);
}

/** The field that a word on its own belongs to, judged by what is stored. */
async function guessField(context: Context, word: string): Promise<string | undefined> {
  if ((STATES as readonly string[]).includes(word)) return 'status';
  if (await findQueue(context, word)) return 'queue';
  const id = parseId(word);
  const idFields = id ? [batchOf(id).equals(id) ? 'batch' : 'id'] : [];
  for (const field of [...idFields, ...(await paramFields(context)), 'node']) {
    if (await countDocuments(context, await taskQuery(context, { [field]: word }), 1)) return field;
  }
  return undefined;
}

/** The search that the box's text stands for, or the first word for which no field was found. */
export async function readBox(
  context: Context,
  text: string,
): Promise<{ search: Record<string, string[]>; unmatched?: string }> {
  const search = new Map<string, string[]>();
  const terms = readTerms(text).filter(({ value }) => value !== '');
  if (terms.length > MAX_NAMES) throw new UserError(`the box takes at most ${MAX_NAMES} terms`);
  for (const { field: named, value } of terms) {
    const field = named ?? (await guessField(context, value));
    if (field === undefined) return { search: {}, unmatched: value };
    search.set(field, [...(search.get(field) ?? []), value]);
  }
  return { search: Object.fromEntries(search) };
}

/** A param's stored values that begin with `prefix`: one index seek for each, however common. */
async function paramValues(context: Context, field: string, prefix: string): Promise<string[]> {
  // A redacted value may be repeated inside any other param.
  if (!context.config.index_params || redactionFor(context).isActive) return [];
  const values: string[] = [];
  while (values.length < MAX_SUGGESTIONS) {
    const from = values.length > 0 ? { $gt: values.at(-1) } : { $gte: prefix };
    const next = await taskCollection(context).findOne<{ value: unknown }>(
      { [field]: { ...from, $lt: `${prefix}\u{10ffff}` } },
      {
        sort: { [field]: 1 },
        projection: { value: `$${field}` },
        maxTimeMS: context.config.query_timeout,
      },
    );
    if (typeof next?.value !== 'string') break;
    values.push(next.value);
  }
  return values;
}

async function valuesOf(context: Context, field: string, prefix: string): Promise<unknown[]> {
  if (field === 'status') return [...STATES];
  if (field === 'queue') return (await allQueues(context)).map(({ name }) => name);
  if (field === 'node') return (await allNodes(context)).map(({ node }) => node);
  if (field.startsWith('created_')) return AGES;
  // MongoDB can search by a name with `$` or an empty part, but cannot sort by it.
  if (!field.startsWith(PARAM) || /\.(\$|\.|$)/.test(field)) return [];
  const stored = ifQuick(context, (hurried) => paramValues(hurried, field, prefix));
  return (await asUserQuery(() => stored)) ?? [];
}

/** Whole texts for the box, each of which completes its last term. */
export async function suggest(context: Context, text: string): Promise<string[]> {
  const last = readTerms(text).find(({ end }) => end === text.length);
  const { field, value = '', start = text.length } = last ?? {};
  const terms = field
    ? (await valuesOf(context, field, value))
        .filter((known) => String(known).toLowerCase().startsWith(value.toLowerCase()))
        .map((known) => writeTerm(field, known))
    : [...SEARCH_FIELDS.slice(0, 3), ...(await paramFields(context)), ...SEARCH_FIELDS.slice(3)]
        .map((name) => writeTerm(name, ''))
        .filter((term) => term.startsWith(value));
  return terms.slice(0, MAX_SUGGESTIONS).map((term) => text.slice(0, start) + term);
}
