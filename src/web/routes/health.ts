import { z } from 'zod';
import { Unavailable } from '../../common/errors.js';
import type { Route } from '../route.js';

export const healthRoutes: Route[] = [
  {
    method: 'GET',
    path: '/healthz',
    summary: 'Whether this process is ready and its database answers',
    access: 'public',
    reply: z.object({ status: z.literal('OK') }),
    async handle({ context }) {
      // Strangers may ask, so the cause, which names hosts, stays out of the reply.
      if (await context.clock.trouble(1400)) throw new Unavailable('the database is unavailable');
      return { json: { status: 'OK' } };
    },
  },
];
