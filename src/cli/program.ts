import { Command } from 'commander';
import { readManifest } from '../common/package-files.js';
import { addClusterCommands } from './client/cluster.js';
import { addLogsCommand } from './client/logs.js';
import { addQueueCommands } from './client/queues.js';
import { addSchedulesCommand } from './client/schedules.js';
import { addSubmitCommands } from './client/submit.js';
import { addTaskCommands } from './client/tasks.js';
import { addWaitCommand } from './client/wait.js';
import { addLocalCommands } from './local.js';

const QUICK_START = `
Quick start:
  batchyard init                          write a config file and a plugin
  batchyard serve                         then, from another terminal:
  batchyard create-task hello name Ada
  batchyard wait hello

Run "batchyard COMMAND --help" for a command's options and examples.`;

function newProgram(): Command {
  const { version, description } = readManifest();
  return new Command('batchyard')
    .description(description)
    .version(version)
    .enablePositionalOptions()
    .configureHelp({ subcommandTerm: (command) => namesOf(command).join(', ') })
    .addHelpText('after', QUICK_START);
}

function namesOf(command: Command): string[] {
  return [command.name(), ...command.aliases()];
}

function addCommands(program: Command): void {
  program.commandsGroup('On this machine:');
  addLocalCommands(program);

  program.commandsGroup('Queues, on a running server:');
  addQueueCommands(program);
  addWaitCommand(program);

  program.commandsGroup('Tasks:');
  addSubmitCommands(program);
  addTaskCommands(program);
  addLogsCommand(program);

  program.commandsGroup('The cluster:');
  addClusterCommands(program);
  addSchedulesCommand(program);
}

/** As with Disbatch's client, a command's options may come before its name. */
function withCommandFirst({ commands }: Command, words: string[]): string[] {
  const takesValue = (word?: string): boolean =>
    commands.some(({ options }) =>
      options.some(({ long, short, required }) => required && [long, short].includes(word)),
    );
  const position = words.findIndex(
    (word, index) => !word.startsWith('-') && (index === 0 || !takesValue(words[index - 1])),
  );
  return position > 0 ? [words[position] as string, ...words.toSpliced(position, 1)] : words;
}

export async function run(typed: string[]): Promise<void> {
  const program = newProgram();
  addCommands(program);
  const words = withCommandFirst(program, typed);

  // Even to declare `check` takes the monitoring schemas, which the others should not wait for.
  if (!program.commands.flatMap(namesOf).includes(words[0] ?? '')) {
    program.commandsGroup('For Nagios:');
    (await import('./check.js')).addCheckCommand(program);
  }
  await program.parseAsync(words, { from: 'user' });
}
