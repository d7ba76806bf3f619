import { z } from 'zod';
import { MEDIA_TYPES } from '../../tasks/export/formats.js';
import { taskReply } from '../../tasks/present-schema.js';
import { presentTask } from '../../tasks/present.js';
import { actOnSearch, taskAction } from '../../tasks/search/act.js';
import { getTask } from '../../tasks/search/find.js';
import type { Route } from '../route.js';
import { documentsReply, searchInput } from '../tasks/search.js';

export const taskRoutes: Route[] = [
  {
    method: 'GET',
    path: '/tasks',
    summary: 'Search, count or export tasks',
    input: searchInput,
    reply: z.union([z.array(taskReply), z.object({ count: z.int() })]),
    produces: Object.values(MEDIA_TYPES),
    handle: documentsReply,
  },
  {
    method: 'GET',
    path: '/tasks/:id',
    summary: 'Show a task',
    reply: taskReply,
    async handle({ context, path }) {
      return { json: presentTask(context, await getTask(context, path.id ?? '')), pretty: true };
    },
  },
  {
    method: 'POST',
    path: '/task-actions',
    summary: 'Retry, cancel or delete the tasks that a search finds',
    input: taskAction,
    reply: z.object({ matched: z.int(), changed: z.int() }),
    handle: async ({ context, params }) => ({ json: await actOnSearch(context, params) }),
  },
];
