import type { Command } from 'commander';
import { addCheckCommand } from './check.js';
import { addDoctorCommand } from './doctor/command.js';
import { addHashPasswordCommand } from './hash-password.js';
import { addInitCommand } from './init.js';
import { addServeCommand } from './serve.js';
import { addTryCommand } from './try.js';

/** The commands that bring more code with them than the HTTP client. */
export function addLocalCommands(program: Command): void {
  program.commandsGroup('On this machine:');
  addServeCommand(program);
  addInitCommand(program);
  addTryCommand(program);
  addDoctorCommand(program);
  addHashPasswordCommand(program);

  program.commandsGroup('For Nagios:');
  addCheckCommand(program);
}
