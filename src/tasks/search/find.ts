import { NotFound } from '../../common/errors.js';
import type { Context } from '../../database/context.js';
import { parseId } from '../../database/expressions.js';
import { taskCollection, type Task } from '../task.js';

export async function getTask(context: Context, id: string): Promise<Task> {
  const _id = parseId(id);
  const task = _id && (await taskCollection(context).findOne({ _id }, { bsonRegExp: true }));
  if (!task) throw new NotFound(`no task with id ${id.slice(0, 100)}`);
  return task;
}
