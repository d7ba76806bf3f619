import { existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';
import { messageOf, UserError } from '../common/errors.js';
import { isObject } from '../common/json.js';
import { validate } from '../common/validate.js';
import { configSchema, type Config } from './schema.js';

const FILE_NAMES = ['batchyard.yaml', 'batchyard.json'];

/** Disbatch keys that do nothing here, and what takes their place. */
const REPLACED_KEYS = new Map([
  ['log4perl', 'use "log": {"level": "info"}; logs go to standard output'],
]);

function readSettings(file: string): Record<string, unknown> {
  let settings: unknown;
  try {
    settings = parse(readFileSync(file, 'utf8'), { logLevel: 'error' }) ?? {};
  } catch (error) {
    // The later lines quote the file, which may hold a password.
    const firstLine = messageOf(error).split('\n', 1).join('');
    throw new UserError(`cannot read the config file ${file}: ${firstLine}`);
  }
  if (!isObject(settings)) throw new UserError(`${file} must hold keys and values`);
  return settings;
}

/** Checks settings and fills in the defaults. A null value counts as absent. */
export function parseConfig(settings: Record<string, unknown>, directory: string): Config {
  const given = Object.entries(settings).filter(([, value]) => value != null);
  const ours = given.filter(([key]) => !REPLACED_KEYS.has(key));
  const notes = given
    .filter(([key]) => REPLACED_KEYS.has(key))
    .map(([key]) => `${key} is not used: ${REPLACED_KEYS.get(key)}`);
  const config = validate(configSchema(directory), Object.fromEntries(ours), 'the config');
  return { ...config, directory, notes };
}

/** Reads `path`, or else a batchyard.yaml or .json in the working folder. `overrides` win. */
export function loadConfig(path?: string, overrides: Record<string, unknown> = {}): Config {
  const found = path ?? FILE_NAMES.find((name) => existsSync(name));
  if (found === undefined) return parseConfig(overrides, process.cwd());
  const file = resolve(found);
  return { ...parseConfig({ ...readSettings(file), ...overrides }, dirname(file)), file };
}
