import { createReadStream } from 'node:fs';
import { basename, extname } from 'node:path';
import { text } from 'node:stream/consumers';
import { Option, type Command } from 'commander';
import { UserError } from '../../common/errors.js';
import { printJson, say, taskCount } from '../terminal.js';
import { namesJsonLines, readJson, readJsonObject, readPairs } from './arguments.js';
import { addClientCommand, examples, type Action } from './command.js';
import { Upload } from './server.js';

const TYPES = { csv: 'text/csv', jsonl: 'application/x-ndjson' };

interface SubmitOptions {
  runAt?: string;
  priority?: string;
  uniqueBy?: string;
  collection?: string;
  format?: keyof typeof TYPES;
}

interface Receipt {
  'MongoDB::InsertManyResult': { inserted: { _id: { $oid: string } }[] };
  batch: string;
  created: number;
  duplicates: number;
}

function submitFields({ runAt, priority, uniqueBy }: SubmitOptions): Record<string, string> {
  const fields = Object.entries({ run_at: runAt, priority, unique_by: uniqueBy });
  return Object.fromEntries(fields.filter((field): field is [string, string] => !!field[1]));
}

function sayCreated({ created, duplicates }: Receipt, queue: string): void {
  const leftOut = duplicates ? `, leaving out ${duplicates} that it already had` : '';
  say(`Created ${taskCount(created)} in queue ${queue}${leftOut}`);
}

/** The action that sends what `describe` makes of the words after the queue's name. */
function creating(
  describe: (words: string[], options: SubmitOptions) => object | Promise<object>,
): Action<SubmitOptions> {
  return async (server, [queue = '', ...words], options) => {
    const body = { ...(await describe(words, options)), ...submitFields(options), queue };
    const receipt = await server.json<Receipt>('POST', '/tasks', body);
    if (options.json) return printJson(receipt);
    sayCreated(receipt, queue);
    const ids = receipt['MongoDB::InsertManyResult'].inserted.map(({ _id }) => _id.$oid);
    if (ids.length > 0) console.log(ids.join('\n'));
  };
}

const createTask = creating((pairs) => ({ params: [readPairs(pairs)] }));

const createTasks = creating(async ([given = ''], { collection }) => {
  const json = given === '-' ? await text(process.stdin) : given;
  if (collection === undefined) return { params: readJson(json, 'the list of params') };
  return { ...readJsonObject(json, 'the filter and params'), collection };
});

const importFile: Action<SubmitOptions> = async (server, [queue = '', file = ''], options) => {
  if (!options.format && extname(file).toLowerCase() === '.json') {
    throw new UserError('for a JSON list use create-tasks QUEUE - <FILE; or give --format jsonl');
  }
  const type = TYPES[options.format ?? (namesJsonLines(file) ? 'jsonl' : 'csv')];
  const query = new URLSearchParams({ queue, ...submitFields(options), '.terse': '1' });
  if (file !== '-') query.set('filename', basename(file));

  // Made on demand, so that an error in opening it has someone to hear it.
  const read = (): NodeJS.ReadableStream => (file === '-' ? process.stdin : createReadStream(file));
  const receipt = await server.json<Receipt>(
    'POST',
    `/tasks?${String(query)}`,
    new Upload(type, read),
  );
  const { batch, created, duplicates } = receipt;
  if (options.json) return printJson({ batch, created, duplicates });
  sayCreated(receipt, queue);
  say(`Batch ${batch}`);
};

function addSubmitOptions(command: Command): Command {
  return command
    .option('--run-at <time>', 'not before this time, such as 2030-01-31T22:00:00Z')
    .option('--priority <number>', 'higher runs first')
    .option('--unique-by <params>', 'leave out a task if the queue has one with these values');
}

export function addSubmitCommands(program: Command): void {
  const add = (usage: string, description: string, action: Action<SubmitOptions>): Command =>
    addSubmitOptions(addClientCommand(program, usage, description, action));

  add(
    'create-task <queue> <params...>',
    'queue one task, from keys and values',
    createTask,
  ).addHelpText('after', examples('create-task photos path /srv/a.jpg width 800'));
  add('create-tasks <queue> <json>', 'queue tasks from a JSON list or a collection', createTasks)
    .option('--collection <name>', 'one task for each document that matches')
    .addHelpText(
      'after',
      examples(
        `create-tasks photos '[{"path": "a.jpg"}, {"path": "b.jpg"}]'`,
        'create-tasks photos - < tasks.json',
        `create-tasks mail --collection users '{"filter": {"wave": 1}, "params": {"user": "document.name"}}'`,
      ),
    );
  add('import <queue> <file>', 'queue a task for each row of a CSV or JSON Lines file', importFile)
    .addOption(
      new Option('--format <format>', "default: by the file's name, else csv").choices(
        Object.keys(TYPES),
      ),
    )
    .addHelpText(
      'after',
      examples('import mail mailboxes.csv --unique-by user', 'import mail - --format jsonl'),
    );
}
