import type { Command } from 'commander';
import { printJson, printTable, say } from '../terminal.js';
import { addClientCommand, type Action } from './command.js';
import type { Server } from './server.js';

const PAGE_SIZE = 1000;

interface ShownSchedule {
  id: number;
  key: string;
  queue: string | null;
  status: string;
  triggers: { cron?: string; period?: string; start?: string }[];
  next_run: string | null;
  last_run: string | null;
  recent: { outcome: string }[];
}

async function allSchedules(server: Server, search?: string): Promise<ShownSchedule[]> {
  const all: ShownSchedule[] = [];
  for (;;) {
    const query = { search, limit: PAGE_SIZE, offset: all.length };
    const page = await server.json<ShownSchedule[]>('GET', '/schedules', query, true);
    all.push(...page);
    if (page.length < PAGE_SIZE) return all;
  }
}

function describeTriggers({ triggers: [first, ...others] }: ShownSchedule): string {
  const words = first?.cron ?? (first?.period ? `every ${first.period}` : `at ${first?.start}`);
  return others.length > 0 ? `${words}, and ${others.length} more` : words;
}

const listSchedules: Action<object> = async (server, [search], { json }) => {
  const schedules = await allSchedules(server, search);
  if (json) return printJson(schedules);
  if (schedules.length === 0) return say(search ? 'No schedule matches.' : 'No schedules.');
  printTable(schedules, {
    id: ({ id }) => Number(id),
    key: ({ key }) => key,
    queue: ({ queue }) => queue,
    status: ({ status }) => status,
    when: describeTriggers,
    'next run': ({ next_run }) => next_run,
    'last run': ({ last_run }) => last_run,
    outcome: ({ recent }) => recent[0]?.outcome,
  });
};

export function addSchedulesCommand(program: Command): void {
  addClientCommand(program, 'schedules [search]', 'list the schedules', listSchedules);
}
