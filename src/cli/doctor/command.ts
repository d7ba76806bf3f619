import type { Command } from 'commander';
import { counted } from '../../common/words.js';
import { loadConfig } from '../../config/load.js';
import { printJson, say } from '../terminal.js';
import { LEVELS, type Finding } from './finding.js';

interface DoctorOptions {
  config?: string;
  node?: string;
  roles?: string[];
  json?: boolean;
}

function printFindings(findings: Finding[]): void {
  for (const { level, topic, message } of findings) {
    const [first, ...rest] = message.split('\n');
    say(`${level.toUpperCase().padEnd(8)} ${topic}: ${first}`);
    for (const line of rest) say(`         ${line}`);
  }
  const counts = LEVELS.map((level) =>
    counted(findings.filter((finding) => finding.level === level).length, level),
  );
  console.log(`\n${counts.join(', ')}. Nothing was changed.`);
}

async function doctor({ config: file, json, ...overrides }: DoctorOptions): Promise<void> {
  const { examine } = await import('./examine.js');
  const findings = await examine(loadConfig(file, overrides));
  findings.sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
  if (json) printJson(findings);
  else printFindings(findings);
  if (findings.some(({ level }) => level === 'problem')) process.exitCode = 1;
}

export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .description('report what "serve" would do to a Disbatch database, and change nothing')
    .option('--config <file>', 'config file, such as /etc/disbatch/config.json')
    .option('--node <name>', 'the name that you would give "serve"')
    .option('--roles <list>', 'the roles that you would give "serve"', (list) => list.split(','))
    .option('--json', 'print JSON, for programs')
    .addHelpText(
      'after',
      '\nExits with 1 if it finds a problem, and with 0 for warnings and notes.',
    )
    .action(doctor);
}
