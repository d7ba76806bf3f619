import { once } from 'node:events';
import { createServer } from 'node:http';
import { isIPv6, type AddressInfo } from 'node:net';
import type { Express } from 'express';
import type { Running } from '../common/duty.js';
import { messageOf, UserError } from '../common/errors.js';
import type { Config } from '../config/schema.js';

export interface Listener extends Running {
  url: string;
}

/** Serves `app`. Stopping lets requests in flight finish, for up to `shutdown_grace`. */
export async function listen(app: Express, config: Config): Promise<Listener> {
  const { host, port, base_path, shutdown_grace } = config;
  const server = createServer(app);
  // A large upload on a slow line may take long; stalled headers still time out.
  server.requestTimeout = 0;
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    throw new UserError(`cannot listen on ${host}, port ${port}: ${messageOf(error)}`);
  }

  const address = `${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  return {
    url: `http://${address}${base_path}`,
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      const sweep = setInterval(() => server.closeIdleConnections(), 50);
      const deadline = setTimeout(() => server.closeAllConnections(), shutdown_grace);
      await closed;
      clearInterval(sweep);
      clearTimeout(deadline);
    },
  };
}
