import { z } from 'zod';
import { validate } from '../../common/validate.js';
import { rangeSchema, readHistory, readSparks } from '../../queues/history.js';
import { reportQueue, reportQueues } from '../../queues/outlook/report.js';
import { PROPOSED_THREADS } from '../../queues/outlook/why.js';
import { getQueue, pluginNames } from '../../queues/queue.js';
import { tasksInHand } from '../../tasks/in-hand.js';
import type { Call, Reply } from '../route.js';

const IN_HAND_SHOWN = 8;

/** What the form for a new queue starts with: enough to leave a batch alone overnight. */
const PROPOSAL = {
  configured_threads: PROPOSED_THREADS,
  timeout: '1h',
  breaker: { failures: 10, cooldown: '1m' },
  max_attempts: 1,
  retry_delay: '10s',
};

export const queueQuery = z.object({ range: rangeSchema });

export async function queueList({ context, wantsPage }: Call): Promise<Reply> {
  const [queues, sparks] = await Promise.all([
    reportQueues(context),
    wantsPage && readSparks(context),
  ]);
  const data = { queues, sparks, plugins: pluginNames(context) };
  return { json: queues, view: 'queues/index', data };
}

export function newQueuePage(call: Call): Reply {
  const queue = { ...PROPOSAL, plugin: call.params.plugin };
  return { view: 'queues/new', data: { queue, plugins: pluginNames(call.context) } };
}

export async function settingsPage({ context, path }: Call): Promise<Reply> {
  const queue = await reportQueue(context, await getQueue(context, path.queue ?? ''));
  const plugins = [...new Set([...pluginNames(context), queue.plugin])];
  return { view: 'queues/settings', data: { queue, plugins } };
}

export async function queuePage(call: Call): Promise<Reply> {
  const { context, path, params, wantsPage } = call;
  // Only a browser gets these, and its links name a queue by id, so they hide no queue.
  if (wantsPage && path.queue === 'new') return newQueuePage(call);
  if (wantsPage && params.tab === 'settings') return settingsPage(call);

  const { range } = validate(queueQuery, params);
  const stored = await getQueue(context, path.queue ?? '');
  const report = await reportQueue(context, stored);
  const [history, tasks] = await Promise.all([
    readHistory(context, range, { queue: stored._id, backlog: report.queued }),
    report.running > 0 ? tasksInHand(context, { queue: stored._id }, IN_HAND_SHOWN) : [],
  ]);
  const queue = { ...report, history, tasks };
  return { json: queue, view: 'queues/show', data: { queue } };
}
