import type { Route } from '../route.js';
import { receiptReply, receiptSchema } from '../submissions/reply.js';
import { submissionSchema, submitRequest } from '../submissions/request.js';

export const submissionRoutes: Route[] = [
  {
    method: 'POST',
    path: '/tasks',
    summary: 'Create tasks from a list or a collection',
    input: submissionSchema,
    reply: receiptSchema,
    async handle({ context, params, wantsPage }) {
      return receiptReply(await submitRequest(context, params), wantsPage);
    },
  },
];
