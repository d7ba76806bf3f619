import { createHash } from 'node:crypto';
import type { Collection, ObjectId } from 'mongodb';
import { UserError } from '../../common/errors.js';
import { isObject, toJson } from '../../common/json.js';
import type { Context } from '../../database/context.js';
import { PREFIX } from '../../database/database.js';
import { batchOf } from '../ids.js';
import type { Params, Task } from '../task.js';
import { duplicatesOf, type NewTask } from './insert.js';

interface UniqueKey {
  _id: string;
  task: ObjectId;
}

function keyCollection({ db }: Context): Collection<UniqueKey> {
  return db.collection(`${PREFIX}unique`);
}

/** The value of the param called `name`, or else of the nested one that its dots lead to. */
function valueOf(params: unknown, name: string): unknown {
  if (!isObject(params)) return undefined;
  if (Object.hasOwn(params, name)) return params[name];
  const [first = '', ...rest] = name.split('.');
  return rest.length > 0 ? valueOf(params[first], rest.join('.')) : undefined;
}

function inKeyOrder(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inKeyOrder);
  if (!isObject(value)) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, inKeyOrder(value[key])]));
}

export function uniqueKey(queue: ObjectId, fields: string[], params: Params): string {
  const values = fields.toSorted().map((field) => {
    const value = valueOf(params, field);
    if (value === undefined) throw new UserError(`unique_by names "${field}", which is missing`);
    return [field, inKeyOrder(value)];
  });
  const text = queue.toHexString() + toJson(values);
  return createHash('sha256').update(text).digest('base64url').slice(0, 22);
}

/**
 * Gives each task the id that its key names, claiming the keys that are free. Inserting under that
 * id then settles everything: a crash between key and task, a race, and a task since deleted.
 */
export async function takeKeys(context: Context, tasks: NewTask[]): Promise<NewTask[]> {
  const keys = keyCollection(context);
  const wanted = tasks.map(({ _id, unique_key }) => ({ _id: unique_key as string, task: _id }));
  const taken = await duplicatesOf(keys.insertMany(wanted, { ordered: false }));
  if (taken.size === 0) return tasks;

  const names = wanted.filter((_, index) => taken.has(index)).map(({ _id }) => _id);
  const owners = await keys.find({ _id: { $in: names } }).toArray();
  const ids = new Map(owners.map(({ _id, task }) => [_id, task]));
  return tasks.map((task) => {
    const _id = ids.get(task.unique_key as string);
    return _id ? { ...task, _id, batch: batchOf(_id) } : task;
  });
}

export async function releaseKeys(
  context: Context,
  deleted: Pick<Task, 'unique_key'>[],
): Promise<void> {
  const names = deleted.flatMap(({ unique_key }) => unique_key ?? []);
  if (names.length > 0) await keyCollection(context).deleteMany({ _id: { $in: names } });
}
