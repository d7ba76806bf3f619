import { once } from 'node:events';
import { Option, type Command } from 'commander';
import { UserError } from '../../common/errors.js';
import { hasEnded, STATUS } from '../../tasks/status.js';
import type { StreamName, Task } from '../../tasks/task.js';
import { readFilter } from './arguments.js';
import { addClientCommand, examples, type Action } from './command.js';
import { pollUntil } from './polling.js';

interface LogsOptions {
  follow?: boolean;
  only?: StreamName;
}

type TaskState = Pick<Task, 'status' | 'attempt' | 'complete'>;

const printLogs: Action<LogsOptions> = async (server, [id = ''], { follow, only, json }) => {
  const path = `/tasks/${encodeURIComponent(id)}`;
  const search = { ...readFilter([`id=${id}`], {}), '.fields': ['status', 'attempt', 'complete'] };
  const streams: StreamName[] = only ? [only] : ['stdout', 'stderr'];
  let printed = { stdout: 0, stderr: 0 };
  let before: TaskState | undefined;
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };

  const print = async (stream: StreamName, bytes: Buffer): Promise<void> => {
    const out = json || only ? process.stdout : process[stream];
    const text = json && decoders[stream].decode(bytes, { stream: true });
    const piece = json ? `${JSON.stringify({ stream, text })}\n` : bytes;
    if (!out.write(piece)) await once(out, 'drain');
  };

  await pollUntil(async () => {
    // The status is read first, so that output read after a final one is all there is.
    const [task] = await server.json<TaskState[]>('GET', '/tasks', search);
    if (!task) throw new UserError(`no task with id ${id}`);
    if (before && task.attempt !== before.attempt) {
      console.error(`--- attempt ${task.attempt} ---`);
      printed = { stdout: 0, stderr: 0 };
    }
    // A Perl runner stores its output a moment after its status.
    const isStoring = task.status >= STATUS.succeeded && task.complete === undefined;
    const isOver = hasEnded(task.status) && (!isStoring || before?.status === task.status);
    before = task;

    for (const stream of streams) {
      for await (const bytes of server.stream(
        'GET',
        `${path}/${stream}?start=${printed[stream]}`,
      )) {
        printed[stream] += bytes.length;
        await print(stream, bytes);
      }
    }
    return !follow || isOver;
  });
};

export function addLogsCommand(program: Command): void {
  addClientCommand(program, 'logs <task>', "print a task's stdout and stderr", printLogs)
    .option('-f, --follow', 'keep printing until the task ends')
    .addOption(new Option('--only <stream>', 'just this one').choices(['stdout', 'stderr']))
    .addHelpText('after', examples('logs 6b3a1c0e8f2d4a5b6c000001 --follow'));
}
