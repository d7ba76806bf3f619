// The keeper: a small process, one for each data folder, that runs mongod while it has members.
//
// A member is an open connection to the keeper's socket. The kernel closes it however the member
// ends, so nothing is left behind even by `kill -9`. The keeper has a session of its own, so
// Ctrl-C reaches only the members, and they can store their results before they leave.
import { once } from 'node:events';
import { rm, rmdir } from 'node:fs/promises';
import { createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../common/errors.js';
import type { Program } from './binary.js';
import { createLayout } from './layout.js';
import { withLock } from './lock.js';
import { rotateIfLarge } from './log-file.js';
import { startMongod, stopOrphan } from './mongod.js';
import { isListening } from './sockets.js';

/** What the keeper is started with, as JSON in the variable BATCHYARD_KEEPER. */
export interface Orders {
  dataDir: string;
  mongod: Program;
}

/** What the keeper tells its members, one JSON line each time that it changes. */
export interface News {
  state: 'ready' | 'died' | 'failed';
  reason?: string;
}

const RETRY_MS = 5000;
const ROTATE_EVERY_MS = 60_000;

const { dataDir, mongod } = JSON.parse(process.env.BATCHYARD_KEEPER ?? '') as Orders;
const layout = await createLayout(dataDir);
const members = new Set<Socket>();
const stopping = new AbortController();
const server = createServer({ allowHalfOpen: true }, admit);
let latest: News | undefined;
/** The process that started the keeper counts as a member until it closes our standard input. */
let isStarterWaiting = true;

function admit(member: Socket): void {
  member.on('error', () => {}).resume();
  // It is held until this process ends, and then starts a new keeper.
  if (stopping.signal.aborted) return;

  members.add(member);
  if (latest?.state === 'ready') tell(member, latest);
  const depart = (): void => {
    members.delete(member);
    stopIfUnused();
    // The last one out is held too, so that it knows when mongod has gone.
    if (!stopping.signal.aborted) member.end();
  };
  member.on('end', depart).on('close', depart);
}

function stopIfUnused(): void {
  if (members.size === 0 && !isStarterWaiting) stopping.abort();
}

function tell(member: Socket, news: News): void {
  member.write(`${JSON.stringify(news)}\n`);
}

function announce(news: News): void {
  if (stopping.signal.aborted) return;
  latest = news;
  for (const member of members) tell(member, news);
}

/** False if another keeper has it. The lock keeps two from both replacing a dead one's socket. */
function takeSocket(): Promise<boolean> {
  return withLock(layout.socketDir, async () => {
    if (await isListening(layout.keeperSocket)) return false;
    await rm(layout.keeperSocket, { force: true });
    await once(server.listen(layout.keeperSocket), 'listening');
    return true;
  });
}

/** Runs mongod until it ends. Throws if it never became ready. */
async function runOnce(): Promise<void> {
  await stopOrphan(layout);
  if (stopping.signal.aborted) return;
  const { ready, ended } = startMongod(mongod, layout, stopping.signal);
  if (!(await ready)) throw new Error(await ended);
  announce({ state: 'ready' });
  announce({ state: 'died', reason: await ended });
}

async function keep(): Promise<void> {
  setInterval(() => void rotateIfLarge(layout.logFile).catch(() => {}), ROTATE_EVERY_MS);
  while (!stopping.signal.aborted) {
    try {
      await runOnce();
    } catch (error) {
      announce({ state: 'failed', reason: messageOf(error) });
      await sleep(RETRY_MS, undefined, { signal: stopping.signal }).catch(() => {});
    }
  }
  await rm(layout.mongodSocket, { force: true });
  server.close();
  await rmdir(layout.socketDir).catch(() => {});
}

process.on('SIGTERM', () => stopping.abort());
process.stdin.resume().on('close', () => {
  isStarterWaiting = false;
  stopIfUnused();
});
if (await takeSocket()) await keep();
process.exit();
