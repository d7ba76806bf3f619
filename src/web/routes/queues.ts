import { createQueue, deleteQueue, updateQueue } from '../../queues/changes.js';
import { getQueue } from '../../queues/queue.js';
import { queueSettings } from '../../queues/settings.js';
import { listQueues, summarizeQueue } from '../../queues/summary.js';
import {
  deleteResult,
  explainRead,
  explainWrite,
  insertResult,
  updateResult,
} from '../envelopes.js';
import type { Route } from '../route.js';

const explainOutage = explainRead(() => 'current queues');

export const queueRoutes: Route[] = [
  {
    method: 'GET',
    path: '/queues',
    summary: 'List the queues with their counts',
    explain: explainOutage,
    handle: async ({ context }) => ({ json: await listQueues(context) }),
  },
  {
    method: 'POST',
    path: '/queues',
    summary: 'Create a queue',
    input: queueSettings,
    explain: explainWrite({}, { id: null }),
    async handle({ context, params }) {
      const { _id } = await createQueue(context, params);
      return { json: { ...insertResult(_id), id: _id }, redirect: `/queues/${String(_id)}` };
    },
  },
  {
    method: 'GET',
    path: '/queues/*queue',
    summary: 'Show a queue, by id or name',
    explain: explainOutage,
    async handle({ context, path }) {
      return { json: await summarizeQueue(context, await getQueue(context, path.queue ?? '')) };
    },
  },
  {
    method: 'POST',
    path: '/queues/*queue',
    summary: "Change a queue's settings",
    input: queueSettings,
    explain: explainWrite(updateResult(false, false)),
    async handle({ context, path, params }) {
      const { queue, modified } = await updateQueue(context, path.queue ?? '', params);
      return { json: updateResult(true, modified), redirect: `/queues/${String(queue._id)}` };
    },
  },
  {
    method: 'DELETE',
    path: '/queues/*queue',
    summary: 'Delete a queue and cancel its queued tasks',
    explain: explainWrite(deleteResult(false)),
    async handle({ context, path }) {
      await deleteQueue(context, path.queue ?? '');
      return { json: deleteResult(true), redirect: '/queues' };
    },
  },
];
