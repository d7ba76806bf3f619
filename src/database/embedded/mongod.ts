// One run of the mongod process.
import { execFile, spawn } from 'node:child_process';
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { totalmem } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { Program } from './binary.js';
import type { Layout } from './layout.js';
import { lastComplaint, setLogAside } from './log-file.js';
import { isListening } from './sockets.js';

const POLL_MS = 50;
/** After this long a stop becomes a kill. The journal makes that safe. */
const STOP_LIMIT_MS = 60_000;

export interface Mongod {
  /** True once it takes connections, false if it ends first. */
  ready: Promise<boolean>;
  /** Says how it ended. */
  ended: Promise<string>;
}

/** Starts mongod, which runs until `stop` is aborted. */
export function startMongod(program: Program, layout: Layout, stop: AbortSignal): Mongod {
  setLogAside(layout.logFile);
  const output = openSync(layout.logFile, 'a', 0o600);
  const child = spawn(program.command, [...program.args, ...settingsFor(layout)], {
    stdio: ['ignore', output, output],
  });
  closeSync(output);
  if (child.pid) writeFileSync(layout.pidFile, `${child.pid}\n`);

  let hasListened = false;
  let isRunning = true;
  const terminate = (): void => {
    child.kill('SIGTERM');
    setTimeout(() => child.kill('SIGKILL'), STOP_LIMIT_MS).unref();
  };
  stop.addEventListener('abort', terminate);

  const ended = new Promise<string>((resolve) => {
    child.on('error', (error) => resolve(`could not be run: ${error.message}`));
    child.on('exit', (code, signal) => {
      resolve(signal ? `was ended by ${signal}` : `exited with code ${code}`);
    });
  }).then(async (how) => {
    isRunning = false;
    stop.removeEventListener('abort', terminate);
    await rm(layout.pidFile, { force: true });
    const complaint = await lastComplaint(layout.logFile);
    return `mongod ${how}${complaint ? `: ${complaint}` : ''}. Its log is ${layout.logFile}`;
  });

  const waitUntilReady = async (): Promise<boolean> => {
    while (isRunning && !hasListened) {
      await sleep(POLL_MS);
      hasListened = await isListening(layout.mongodSocket);
    }
    return hasListened;
  };
  return { ready: waitUntilReady(), ended };
}

function settingsFor(layout: Layout): string[] {
  // Left alone it takes half of the memory, which the tasks on this machine need more.
  const cacheGb = Math.min(2, Math.max(0.25, totalmem() / 2 ** 30 / 8));
  return [
    ['--dbpath', layout.dbPath],
    // With a path as its only address it opens no TCP port.
    ['--bind_ip', layout.mongodSocket, '--nounixsocket'],
    ['--wiredTigerCacheSizeGB', cacheGb.toFixed(2)],
    ['--quiet', '--slowms', '2000'],
    ['--setParameter', 'diagnosticDataCollectionEnabled=false'],
  ].flat();
}

/** Stops a mongod whose keeper was killed. A second one would take its socket and then fail. */
export async function stopOrphan(layout: Layout): Promise<void> {
  const pid = Number(await readFile(layout.pidFile, 'utf8').catch(() => ''));
  // A zombie has no command line, and a process that was given the same id has another.
  const isRunning = async (): Promise<boolean> =>
    (await commandLineOf(pid)).includes(`--bind_ip ${layout.mongodSocket}`);

  const killAt = Date.now() + STOP_LIMIT_MS;
  while (pid > 0 && (await isRunning())) {
    try {
      process.kill(pid, Date.now() < killAt ? 'SIGTERM' : 'SIGKILL');
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
    }
    await sleep(POLL_MS);
  }
}

async function commandLineOf(pid: number): Promise<string> {
  try {
    if (process.platform === 'linux') {
      return (await readFile(`/proc/${pid}/cmdline`, 'utf8')).replaceAll('\0', ' ');
    }
    return (await promisify(execFile)('ps', ['-ww', '-o', 'args=', '-p', String(pid)])).stdout;
  } catch {
    return '';
  }
}
