import { createHash } from 'node:crypto';
import type { Collection, ObjectId } from 'mongodb';
import { UserError } from '../../common/errors.js';
import { isObject, toJson } from '../../common/json.js';
import type { Context } from '../../database/context.js';
import { PREFIX } from '../../database/database.js';
import { batchOf } from '../ids.js';
import { paramAt } from '../param-path.js';
import { taskCollection, type Params, type Task } from '../task.js';
import { duplicatesOf, type NewTask } from './insert.js';

interface UniqueKey {
  _id: string;
  task: ObjectId;
}

type Keyed = Pick<Task, '_id' | 'unique_key'>;

function keyOf({ _id, unique_key }: Keyed): UniqueKey {
  return { _id: unique_key as string, task: _id };
}

function keyCollection({ db }: Context): Collection<UniqueKey> {
  return db.collection(`${PREFIX}unique`);
}

function inKeyOrder(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inKeyOrder);
  if (!isObject(value)) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, inKeyOrder(value[key])]));
}

export function uniqueKey(queue: ObjectId, fields: string[], params: Params): string {
  const values = fields.toSorted().map((field) => {
    const value = paramAt(params, field);
    if (value === undefined) throw new UserError(`unique_by names "${field}", which is missing`);
    return [field, inKeyOrder(value)];
  });
  const text = queue.toHexString() + toJson(values);
  return createHash('sha256').update(text).digest('base64url').slice(0, 22);
}

async function ownersOf(context: Context, wanted: UniqueKey[]): Promise<[string, ObjectId][]> {
  if (wanted.length === 0) return [];
  const filter = { _id: { $in: wanted.map(({ _id }) => _id) } };
  const found = await keyCollection(context).find(filter, { batchSize: wanted.length }).toArray();
  return found.map(({ _id, task }) => [_id, task]);
}

/**
 * Gives each task the id that its key names, claiming the keys that are free. Inserting under that
 * id then settles everything: a crash between key and task, a race, and a task since deleted.
 */
export async function takeKeys(context: Context, tasks: NewTask[]): Promise<NewTask[]> {
  const wanted = tasks.map(keyOf);
  // Looking first costs far less than a refused insert, and a resubmission is mostly those.
  const owners = new Map(await ownersOf(context, wanted));
  const free = wanted.filter(({ _id }) => !owners.has(_id));
  if (free.length > 0) {
    const taken = await duplicatesOf(keyCollection(context).insertMany(free, { ordered: false }));
    const lost = free.filter((_, index) => taken.has(index));
    for (const [key, owner] of await ownersOf(context, lost)) owners.set(key, owner);
  }
  return tasks.map((task) => {
    const _id = owners.get(task.unique_key as string);
    return _id ? { ...task, _id, batch: batchOf(_id) } : task;
  });
}

/** Those of `tasks` whose id is in use. */
export async function storedAlready<Each extends Keyed>(
  context: Context,
  tasks: Each[],
): Promise<Each[]> {
  if (tasks.length === 0) return [];
  const filter = { _id: { $in: tasks.map(({ _id }) => _id) } };
  const options = { projection: { _id: 1 }, batchSize: tasks.length };
  const found = await taskCollection(context).find(filter, options).toArray();
  const ids = new Set(found.map(({ _id }) => _id.toHexString()));
  return tasks.filter(({ _id }) => ids.has(_id.toHexString()));
}

/** Puts back the keys of tasks that were submitted again while their deletion was under way. */
export async function restoreKeys(context: Context, tasks: Keyed[]): Promise<void> {
  if (tasks.length === 0) return;
  await duplicatesOf(keyCollection(context).insertMany(tasks.map(keyOf), { ordered: false }));
}

export async function releaseKeys(context: Context, deleted: Keyed[]): Promise<void> {
  const keyed = deleted.filter(({ unique_key }) => unique_key !== undefined);
  if (keyed.length === 0) return;
  const keys = keyed.map(keyOf);
  await keyCollection(context).deleteMany({
    _id: { $in: keys.map(({ _id }) => _id) },
    task: { $in: keys.map(({ task }) => task) },
  });
  await restoreKeys(context, await storedAlready(context, keyed));
}
