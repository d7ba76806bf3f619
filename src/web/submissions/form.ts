import { z } from 'zod';
import { NotFound, UserError } from '../../common/errors.js';
import { isObject, parseJson, toJson } from '../../common/json.js';
import { validate } from '../../common/validate.js';
import { isRequired } from '../../config/plugins.js';
import type { Context } from '../../database/context.js';
import { parseId } from '../../database/expressions.js';
import { allQueues, findQueue, pluginParameters } from '../../queues/queue.js';
import type { Receipt } from '../../tasks/submit/receipt.js';
import { atPlace } from '../../tasks/submit/rows.js';
import { submitOptions, submitTasks } from '../../tasks/submit/submit.js';
import { taskCollection, type Params, type Task } from '../../tasks/task.js';
import type { Call, Reply } from '../route.js';
import { queueNamed, submitRequest, withUtcTime } from './request.js';

const FIELD_PREFIX = 'params.';

const formName = z.enum(['fields', 'json', 'file', 'collection']);

export const formQuery = z.object({
  queue: z.string().optional(),
  form: formName.optional(),
  clone: z.string().optional().describe('The id of a task to start from'),
});

export const formReply = z.object({
  queue: z.string().nullable(),
  parameters: z.array(z.looseObject({ name: z.string() })),
  params: z.unknown().optional(),
});

async function findOriginal(context: Context, reference: unknown): Promise<Task | null> {
  const _id = parseId(reference);
  // Unpromoted values keep their BSON types.
  const options = { projection: { queue: 1, params: 1, priority: 1 }, promoteValues: false };
  return _id ? taskCollection(context).findOne({ _id }, { ...options, bsonRegExp: true }) : null;
}

export async function submitPage({ context, params }: Call): Promise<Reply> {
  const { clone, ...asked } = validate(formQuery, params);
  const original = await findOriginal(context, clone);
  if (clone && !original && !asked.form) throw new NotFound(`no task with id ${clone}`);

  const queues = await allQueues(context);
  const reference = asked.queue ?? String(original?.queue ?? '');
  const queue = (await findQueue(context, reference)) ?? (queues.length === 1 ? queues[0] : null);
  const declared = pluginParameters(context, queue?.plugin);
  const parameters = declared.filter(({ direction }) => direction !== 'out');
  const form = asked.form ?? (parameters.length > 0 && !original ? 'fields' : 'json');
  const json = { queue: queue ? String(queue._id) : null, parameters, params: original?.params };
  const start = original && toJson(original.params, { pretty: true });
  const priority = original?.priority?.valueOf();
  const shown = parameters.filter((parameter) => parameter.display || isRequired(parameter));
  const data = { form, queues, queue, parameters: shown, clone: original?._id, start, priority };
  return { json, view: 'submit/new', data };
}

/** JSON cannot spell every stored value, so those that a clone leaves alone are copied whole. */
async function keepingTypes(context: Context, edited: unknown, clone: unknown): Promise<unknown> {
  const original = (await findOriginal(context, clone))?.params;
  if (!isObject(edited) || !isObject(original)) return edited;
  const entries = Object.entries(edited).map(([name, value]) => {
    const isSame = Object.hasOwn(original, name) && toJson(original[name]) === toJson(value);
    return [name, isSame ? original[name] : value];
  });
  return Object.fromEntries(entries);
}

function jsonField(fields: Params, name: string): unknown {
  const text = fields[name];
  if (typeof text !== 'string') return undefined;
  return atPlace(name, () => parseJson(text.trim() || '{}'));
}

async function submitFields(context: Context, fields: Params): Promise<Receipt> {
  const queue = await queueNamed(context, fields.queue);
  const typed = Object.entries(fields)
    .filter(([name]) => name.startsWith(FIELD_PREFIX))
    .map(([name, value]) => [name.slice(FIELD_PREFIX.length), value] as const);
  const rows = [{ params: Object.fromEntries(typed), fromText: true }];
  return submitTasks(context, { queue, rows, ...validate(submitOptions, fields) });
}

/** Makes the tasks that one of the console's forms describes. */
export async function submitForm(context: Context, sent: Params): Promise<Receipt> {
  const { form, clone, ...fields } = withUtcTime(sent);
  if (form === 'fields') return submitFields(context, fields);
  const params = await keepingTypes(context, jsonField(fields, 'params'), clone);
  try {
    return await submitRequest(context, { ...fields, params, filter: jsonField(fields, 'filter') });
  } catch (error) {
    // Disbatch's own words, such as "Unknown error", tell a person too little.
    const hint = error instanceof UserError && error.details.hint;
    throw typeof hint === 'string' ? new UserError(`nothing was queued: ${hint}`) : error;
  }
}
