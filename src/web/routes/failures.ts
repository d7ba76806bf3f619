import { z } from 'zod';
import { sum } from '../../common/collections.js';
import { findQueue, getQueue } from '../../queues/queue.js';
import { summarizeQueue } from '../../queues/summary.js';
import { failureGroup, failureGroups, withExamples } from '../../tasks/search/failures.js';
import type { Call, Reply, Route } from '../route.js';

const GROUPS_ON_A_PAGE = 50;

/** A queue's own name wins over this route; the other queue's failures are still there by id. */
function showNamesake(call: Call, queue: string): Reply | Promise<Reply> {
  const { routes } = call.site;
  const route = routes.find(({ method, path }) => method === 'GET' && path === '/queues/*queue');
  return (route as Route).handle({ ...call, path: { queue } });
}

async function showFailures(call: Call): Promise<Reply> {
  const { context, path, wantsPage } = call;
  const namesake = `${path.queue}/failures`;
  if (await findQueue(context, namesake)) return showNamesake(call, namesake);

  const stored = await getQueue(context, path.queue ?? '');
  const queue = await summarizeQueue(context, stored);
  const largest = await failureGroups(
    context,
    stored._id,
    wantsPage ? GROUPS_ON_A_PAGE : undefined,
  );
  const groups = await withExamples(context, largest);
  const total = queue.failed + queue.orphaned;
  const ungrouped = total - sum(groups.map(({ count }) => count));
  return { json: groups, view: 'failures/index', data: { queue, groups, total, ungrouped } };
}

export const failureRoutes: Route[] = [
  {
    method: 'GET',
    path: '/queues/*queue/failures',
    summary: "Group a queue's failed and orphaned tasks by cause",
    reply: z.array(failureGroup),
    handle: showFailures,
  },
];
