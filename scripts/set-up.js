// Lets `npm start` and `npm test` work in a bare clone: installs when needed, then builds.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';

function changedAt(path) {
  return statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

function npm(...args) {
  execFileSync('npm', args, { stdio: 'inherit' });
}

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  npm('ci', '--include=dev', '--ignore-scripts');
}
npm('run', '--silent', 'build');
