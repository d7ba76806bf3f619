import { isIP } from 'node:net';
import type { Request } from 'express';
import { Forbidden } from '../../common/errors.js';
import type { Config } from '../../config/schema.js';
import { isLoopback } from './addresses.js';

const SAFE_METHODS = ['GET', 'HEAD', 'OPTIONS'];

/** From the header itself: a page on a rebound name can add X-Forwarded-Host, but not change this. */
function hostnameOf({ headers }: Request): string {
  const host = headers.host?.toLowerCase() ?? 'localhost';
  return host.replace(/:\d*$/, '').replace(/^\[(.*)\]$/, '$1');
}

/** With no users, only this machine is served, and only under a name that no stranger controls. */
export function checkLocal(req: Request, { allowed_hosts }: Config): void {
  const hostname = hostnameOf(req);
  if (allowed_hosts.includes(hostname)) return;
  const advice = 'configure users, or add the name to allowed_hosts';
  if (!isLoopback(hostname)) {
    throw new Forbidden(`the Host "${hostname.slice(0, 100)}" is not served: ${advice}`);
  }
  // Mounted in another app, we do not choose what is listened on.
  const peer = req.socket.remoteAddress;
  if (peer && !isLoopback(peer)) throw new Forbidden(`only this machine is served: ${advice}`);
}

/** Whether a browser has reached us under a name that a stranger's DNS may have pointed here. */
export function mayBeRebound(req: Request, { allowed_hosts }: Config): boolean {
  if (!req.headers.origin && !req.headers['sec-fetch-site']) return false;
  const hostname = hostnameOf(req);
  return !isLoopback(hostname) && !isIP(hostname) && !allowed_hosts.includes(hostname);
}

function isSameOrigin(req: Request): boolean {
  const site = req.headers['sec-fetch-site'];
  if (site) return site === 'same-origin' || site === 'none';
  // Browsers leave that header out over plain HTTP. A program sends none of the three.
  const source = req.headers.origin ?? req.headers.referer;
  return source === undefined || URL.parse(source)?.host === req.host?.toLowerCase();
}

/** Browsers say where a request comes from, so refusing other sites takes no token. */
export function checkSameOrigin(req: Request): void {
  if (SAFE_METHODS.includes(req.method) || isSameOrigin(req)) return;
  throw new Forbidden('a page on another site may not change anything here');
}
