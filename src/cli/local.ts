import type { Command } from 'commander';
import { addDoctorCommand } from './doctor/command.js';
import { addHashPasswordCommand } from './hash-password.js';
import { addInitCommand } from './init.js';
import { addServeCommand } from './serve.js';
import { addTryCommand } from './try.js';

/** The commands that need no running server. */
export function addLocalCommands(program: Command): void {
  program.commandsGroup('On this machine:');
  addServeCommand(program);
  addInitCommand(program);
  addTryCommand(program);
  addDoctorCommand(program);
  addHashPasswordCommand(program);
}
