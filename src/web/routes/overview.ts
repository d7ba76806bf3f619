import { z } from 'zod';
import { sum } from '../../common/collections.js';
import { validate } from '../../common/validate.js';
import { watchQueues } from '../../monitoring/queue-facts.js';
import { runChecks } from '../../monitoring/run.js';
import { reportNodes } from '../../nodes/state.js';
import { historySchema, rangeSchema, readHistory, readSparks } from '../../queues/history.js';
import { reportOn, type QueueReport } from '../../queues/outlook/report.js';
import { pluginNames } from '../../queues/queue.js';
import { concernSchema, concernsOf } from '../console/attention.js';
import { presentNode } from '../console/node-pages.js';
import { countsReply, nodeReply, queueReply } from '../console/schemas.js';
import type { Call, Reply, Route } from '../route.js';

const QUEUES_SHOWN = 8;

const input = z.object({ range: rangeSchema });

type Totals = z.output<typeof countsReply>;

function totalsOf(queues: QueueReport[]): Totals {
  const names = countsReply.keyof().options;
  const totals = names.map((name) => [name, sum(queues.map((queue) => queue[name]))]);
  return Object.fromEntries(totals) as Totals;
}

/** The page has room for a few queues. When it cannot show all, those with work go first. */
function mostTelling(queues: QueueReport[]): QueueReport[] {
  if (queues.length <= QUEUES_SHOWN) return queues;
  const hasWork = ({ queued, running }: QueueReport): number => Math.sign(queued + running);
  return queues.toSorted((a, b) => hasWork(b) - hasWork(a)).slice(0, QUEUES_SHOWN);
}

async function overview({ context, params, wantsPage }: Call): Promise<Reply> {
  const { range } = validate(input, params);
  const watched = watchQueues(context);
  const [queues, checks, nodes, sparks] = await Promise.all([
    watched.then((all) => all.map(reportOn)),
    runChecks(context, {}, watched),
    reportNodes(context),
    wantsPage && readSparks(context),
  ]);
  const totals = totalsOf(queues);
  const json = {
    concerns: concernsOf(queues, nodes, checks),
    totals,
    queues,
    nodes: nodes.map(presentNode),
    history: await readHistory(context, range, { backlog: totals.queued }),
  };
  const plugins = pluginNames(context);
  return {
    json,
    view: 'overview/index',
    data: { ...json, listed: mostTelling(queues), sparks, plugins },
  };
}

export const overviewRoutes: Route[] = [
  {
    method: 'GET',
    path: '/',
    summary: 'Show what needs attention, the totals and the charts',
    prefersPage: true,
    input,
    reply: z.object({
      concerns: z.array(concernSchema),
      totals: countsReply,
      queues: z.array(queueReply),
      nodes: z.array(nodeReply),
      history: historySchema,
    }),
    handle: overview,
  },
];
