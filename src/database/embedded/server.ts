import { spawn, type ChildProcess } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, UserError } from '../../common/errors.js';
import type { Log } from '../../common/log.js';
import { packageFile } from '../../common/package-files.js';
import { findMongoDb } from './binary.js';
import type { News, Orders } from './keeper.js';
import { checkOwner, createLayout, layoutOf, type Layout } from './layout.js';
import { tryConnect } from './sockets.js';

const POLL_MS = 25;
const REJOIN_MS = 5000;

export interface EmbeddedOptions {
  dataDir: string;
  /** False joins only a server that another process has started. */
  mayStart: boolean;
  log: Log;
}

export interface EmbeddedServer {
  url: string;
  /** For the last process out, this resolves once mongod has stopped. */
  leave(): Promise<void>;
}

/** A connection to the keeper (keeper.ts), which runs mongod for as long as there is one. */
interface Membership {
  socket: Socket;
  closed: Promise<void>;
}

/** Joins the MongoDB server of a data folder, starting it if need be. Resolves once it answers. */
export async function joinEmbeddedServer(options: EmbeddedOptions): Promise<EmbeddedServer> {
  const { dataDir, mayStart, log } = options;
  const layout = mayStart ? await createLayout(dataDir) : await layoutOf(dataDir);
  await checkOwner(layout);
  let membership = await join(layout, mayStart, log);

  const leaving = new AbortController();
  const { signal } = leaving;
  const stay = async (): Promise<void> => {
    await membership.closed;
    while (!signal.aborted) {
      log.warn('The process that keeps the embedded MongoDB has ended; starting another');
      try {
        membership = await join(layout, true, log);
        if (signal.aborted) membership.socket.end();
        await membership.closed;
      } catch (error) {
        log.error(messageOf(error));
        await sleep(REJOIN_MS, undefined, { signal }).catch(() => {});
      }
    }
  };
  const left = stay();

  return {
    url: `mongodb://${encodeURIComponent(layout.mongodSocket)}`,
    leave() {
      leaving.abort();
      membership.socket.end();
      return left;
    },
  };
}

async function join(layout: Layout, mayStart: boolean, log: Log): Promise<Membership> {
  for (;;) {
    let socket = await tryConnect(layout.keeperSocket);
    if (!socket && !mayStart) throw nothingToJoin(layout);
    const keeper = socket ? undefined : await startKeeper(layout, log);
    socket ??= await connectToNew(keeper as ChildProcess, layout);
    if (!socket) continue;

    const closed = new Promise<void>((resolve) => socket.on('close', () => resolve()));
    const news = await Promise.race([listenForNews(socket, log), closed]);
    keeper?.stdin?.destroy();
    if (news?.state === 'ready') return { socket, closed };
    socket.end();
    if (news) throw new UserError(`The embedded MongoDB did not start: ${news.reason}`);
    // With no news, that keeper was already stopping.
  }
}

async function startKeeper(layout: Layout, log: Log): Promise<ChildProcess> {
  const { mongod, emulated } = await findMongoDb(log);
  log.info(`Starting the embedded MongoDB in ${layout.dataDir}`);
  if (emulated) log.warn('MongoDB is running under emulation here, which is slow');

  const orders: Orders = { dataDir: layout.dataDir, mongod };
  const keeper = spawn(process.execPath, [packageFile('dist/database/embedded/keeper.js')], {
    detached: true,
    cwd: '/',
    env: { ...process.env, NODE_OPTIONS: '', BATCHYARD_KEEPER: JSON.stringify(orders) },
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  keeper.on('error', (error) => log.error(error.message)).unref();
  return keeper;
}

/** Undefined if the keeper gave way to another, which has gone in its turn. */
async function connectToNew(keeper: ChildProcess, layout: Layout): Promise<Socket | undefined> {
  for (;;) {
    await sleep(POLL_MS);
    const ending = keeper.exitCode ?? keeper.signalCode;
    const socket = await tryConnect(layout.keeperSocket);
    if (socket || ending === 0) return socket;
    if (ending !== null) {
      throw new UserError(
        `The embedded MongoDB did not start: its keeper ended (${ending}) ` +
          `before it could listen on ${layout.keeperSocket}`,
      );
    }
  }
}

/** Resolves with the first news that tells whether mongod started, and logs all that follows. */
function listenForNews(socket: Socket, log: Log): Promise<News> {
  let isFirst = true;
  return new Promise((resolve) => {
    const lines = createInterface({ input: socket }).on('error', () => {});
    lines.on('line', (line) => {
      const news = JSON.parse(line) as News;
      if (isFirst) resolve(news);
      else if (news.state === 'ready') log.info('The embedded MongoDB is running again');
      else log.error(`${news.reason}. Starting it again`);
      isFirst = false;
    });
  });
}

function nothingToJoin({ dataDir }: Layout): UserError {
  return new UserError(
    `There is no database to join: no embedded MongoDB is running in ${dataDir}. ` +
      'Start "batchyard serve" on the same data folder first, ' +
      'or set mongohost in the config file to the MongoDB server that your other hosts use.',
  );
}
