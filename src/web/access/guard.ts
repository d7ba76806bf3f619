import type { Request, Response } from 'express';
import { Forbidden } from '../../common/errors.js';
import type { Actor, Context } from '../../database/context.js';
import { wantsPage } from '../page.js';
import type { Route } from '../route.js';

/** Says who is asking, or throws a 401 or 403. There is no route for a static file or a 404. */
export type Guard = (req: Request, res: Response, route?: Route) => Promise<Actor | undefined>;

const LOCAL_HOSTS = ['localhost', '127.0.0.1', '[::1]'];

export function createGuard(_context: Context): Guard {
  return (req) => {
    if (!LOCAL_HOSTS.includes(req.hostname)) throw new Forbidden('that Host is not ours');
    const via = wantsPage(req) ? 'console' : 'api';
    return Promise.resolve({ name: 'anonymous', role: 'operator', via, address: req.ip });
  };
}
