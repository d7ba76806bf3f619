import { z } from 'zod';
import { counted } from '../../common/words.js';
import { validate } from '../../common/validate.js';
import { probeNow } from '../../queues/breaker.js';
import { createQueue, updateQueue } from '../../queues/changes.js';
import { deleteQueue } from '../../queues/deletion.js';
import { historySchema } from '../../queues/history.js';
import { getQueue, queueName, type Queue } from '../../queues/queue.js';
import { queueSettings } from '../../queues/settings.js';
import { inHandSchema } from '../../tasks/in-hand.js';
import { backOr } from '../back.js';
import {
  newQueuePage,
  queueList,
  queuePage,
  queueQuery,
  settingsPage,
} from '../console/queue-pages.js';
import { deleteReply, insertReply, queueReply, updateReply } from '../console/schemas.js';
import {
  deleteResult,
  explainRead,
  explainWrite,
  insertResult,
  updateResult,
} from '../envelopes.js';
import type { Call, Reply, Route } from '../route.js';

const explainOutage = explainRead(() => 'current queues');

const actionInput = z.strictObject({
  action: z.enum(['delete', 'probe'], { error: 'must be delete or probe' }),
  queue: z.string({ error: "must be a queue's name or id" }),
});

function pathOf({ _id }: Queue): string {
  return `/queues/${String(_id)}`;
}

function noticeOf(queue: Queue, params: Call['params']): string {
  const name = queueName(queue);
  const { paused, threads, ...others } = validate(queueSettings, params);
  if (paused !== undefined) return `${name} is ${paused ? 'paused' : 'resumed'}.`;
  if (threads === undefined || Object.keys(others).length > 0) return 'The settings are saved.';
  return `${name} is set to ${counted(threads, 'thread')}.`;
}

async function create({ context, params }: Call): Promise<Reply> {
  const queue = await createQueue(context, params);
  const json = { ...insertResult(queue._id), id: queue._id };
  return { json, redirect: pathOf(queue), notice: `${queue.name} is ready for tasks.` };
}

async function update(call: Call): Promise<Reply> {
  const { context, path, wantsPage } = call;
  const reference = path.queue ?? '';
  const params = { ...call.params };
  // The form sends every field, and the queue's plugin may be one that only other servers know.
  if (wantsPage && params.name && params.plugin === (await getQueue(context, reference)).plugin) {
    delete params.plugin;
  }
  const { queue, modified } = await updateQueue(context, reference, params);
  return {
    json: updateResult(true, modified),
    redirect: backOr(call, pathOf(queue)),
    notice: noticeOf(queue, params),
  };
}

async function remove({ context }: Call, reference: string): Promise<Reply> {
  const name = queueName(await deleteQueue(context, reference));
  return { json: deleteResult(true), redirect: '/queues', notice: `${name} is deleted.` };
}

async function act(call: Call): Promise<Reply> {
  const { action, queue: reference } = validate(actionInput, call.params);
  if (action === 'delete') return remove(call, reference);
  const queue = await getQueue(call.context, reference);
  const wasTripped = await probeNow(call.context, queue);
  return {
    json: updateResult(true, wasTripped),
    redirect: backOr(call, pathOf(queue)),
    notice: wasTripped ? 'One task is tried now.' : 'The breaker is not tripped.',
  };
}

export const queueRoutes: Route[] = [
  {
    method: 'GET',
    path: '/queues',
    summary: 'List the queues with their counts, forecasts and reasons for waiting',
    reply: z.array(queueReply),
    explain: explainOutage,
    handle: queueList,
  },
  {
    method: 'POST',
    path: '/queues',
    summary: 'Create a queue',
    input: queueSettings,
    reply: insertReply,
    example: { name: 'mailboxes', plugin: 'demo', threads: 5 },
    explain: explainWrite({}, { id: null }),
    handle: create,
    form: newQueuePage,
  },
  {
    method: 'GET',
    path: '/queues/*queue',
    summary: 'Show a queue, by id or name, with its history and running tasks',
    input: queueQuery,
    reply: queueReply.extend({ history: historySchema, tasks: z.array(inHandSchema) }),
    explain: explainOutage,
    handle: queuePage,
  },
  {
    method: 'POST',
    path: '/queues/*queue',
    summary: "Change a queue's settings",
    input: queueSettings,
    reply: updateReply,
    example: { threads: 20 },
    explain: explainWrite(updateResult(false, false)),
    handle: update,
    form: settingsPage,
  },
  {
    method: 'DELETE',
    path: '/queues/*queue',
    summary: 'Delete a queue and cancel its queued tasks',
    reply: deleteReply,
    explain: explainWrite(deleteResult(false)),
    handle: (call) => remove(call, call.path.queue ?? ''),
  },
  {
    method: 'POST',
    path: '/queue-actions',
    summary: 'Have a tripped breaker try one task now, or delete a queue from a form',
    input: actionInput,
    reply: z.union([updateReply, deleteReply]),
    example: { action: 'probe', queue: 'mailboxes' },
    handle: act,
  },
];
