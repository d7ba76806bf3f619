import { spawn } from 'node:child_process';
import type { PluginTask } from '../plugins/types.js';
import { signalProcess, signalTree, TAG_VARIABLE } from '../processes/tree.js';
import type { Command, Ending, Job } from './protocol.js';
import { send } from './send.js';

// From sysexits.h.
const EX_DATAERR = 65;
const EX_TEMPFAIL = 75;
const RETRIES = new Map<unknown, Ending['retry']>([
  [EX_DATAERR, 'never'],
  [EX_TEMPFAIL, 'later'],
]);
/** The host is short of something, which is not the task's fault. */
const SHORTAGES = new Set<unknown>(['EAGAIN', 'EMFILE', 'ENFILE', 'ENOMEM']);

// Reading process.env is slow, and this process never changes it.
const environment = { ...process.env };

function exitEnding(code: number | null, signal: string | null): Ending {
  if (code === 0) return {};
  if (code === null) return { status: 2, error: `killed by ${signal}` };
  const summary = `exit code ${code}`;
  return { status: 2, summary, retry: RETRIES.get(code), output: { exit_code: code } };
}

/** Runs a command with no shell, in a process group of its own, and leaves nothing of it behind. */
export function runCommand(
  task: PluginTask<unknown>,
  { number, id, attempt }: Job,
  { argv: [program = '', ...args], stdin }: Command,
  killGraceMs: number,
): Promise<Ending> {
  const tag = `${environment[TAG_VARIABLE]}${number}/`;
  const own = { [TAG_VARIABLE]: tag, BATCHYARD_TASK_ID: id, BATCHYARD_ATTEMPT: String(attempt) };
  const child = spawn(program, args, { detached: true, env: { ...environment, ...own } });
  const tree = { tag, group: child.pid };

  let timer: NodeJS.Timeout | undefined;
  const killLater = (): void => {
    timer ??= setTimeout(() => signalTree(tree, 'SIGKILL'), killGraceMs);
  };
  const onAbort = (): void => {
    signalTree(tree, 'SIGTERM');
    killLater();
  };
  task.signal.addEventListener('abort', onAbort);

  return new Promise<Ending>((resolve) => {
    child.on('error', ({ code, message }: NodeJS.ErrnoException) => {
      const error = `cannot start ${program}: ${code === 'ENOENT' ? 'no such program' : message}`;
      task.stderr(`${error}\n`);
      resolve({ status: 2, error, retry: SHORTAGES.has(code) ? 'later' : undefined });
    });
    if (child.pid === undefined) return;
    send('spawned', number, Buffer.from(String(child.pid)));
    child.stdout.on('data', (bytes: Buffer) => task.stdout(bytes));
    child.stderr.on('data', (bytes: Buffer) => task.stderr(bytes));
    // A command need not read its input.
    child.stdin.on('error', () => undefined).end(stdin);
    // A child that it left in the background may hold the pipes open.
    child.once('exit', killLater);
    child.once('close', (code, signal) => resolve(exitEnding(code, signal)));
  }).finally(() => {
    clearTimeout(timer);
    task.signal.removeEventListener('abort', onAbort);
    if (task.signal.aborted) signalTree(tree, 'SIGKILL');
    else if (tree.group) signalProcess(-tree.group, 'SIGKILL');
  });
}
