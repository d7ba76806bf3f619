import { mapValues, pickBy } from '../../common/collections.js';
import { messageOf, UserError } from '../../common/errors.js';
import { parseJson, toJson } from '../../common/json.js';
import { validate } from '../../common/validate.js';
import type { Parameter } from '../../config/plugins.js';
import { timeZone } from '../../config/values.js';
import { instantOf, wallTime } from '../../schedules/cron/zone.js';
import type { Schedule } from '../../schedules/schedule.js';
import { jsonObject } from '../../schedules/values.js';
import { applyParameters } from '../../tasks/parameters.js';
import type { Params } from '../../tasks/task.js';

// The editor's fields are flat, as in `triggers.0.cron` and `param.size`, and hold text. Its times
// are readings of the clock in the trigger's or the schedule's zone.

export type Fields = Record<string, unknown>;
export type List = 'triggers' | 'exclusions';

const TIMES = new Set(['start', 'end', 'from', 'to', 'fixed_next_run']);
const CLOCK_READING = /^\d{4}-\d\d-\d\dT[\d:.]+$/;

/** The rows of a list, by their prefix, such as `triggers.0`, in the order of the form. */
export function rowsOf(fields: Fields, list: List): Map<string, Fields> {
  const rows = new Map<string, Fields>();
  for (const [field, value] of Object.entries(fields)) {
    const [, row, name] = /^(\w+\.\d+)\.([a-z]+)$/.exec(field) ?? [];
    if (row?.startsWith(`${list}.`) && name) rows.set(row, { ...rows.get(row), [name]: value });
  }
  return rows;
}

/** Rows that were left empty are no part of the schedule. */
function filledRows(fields: Fields, list: List): [prefix: string, row: Fields][] {
  const isFilled = (row: Fields): boolean => Object.values(row).some((value) => value !== '');
  return [...rowsOf(fields, list)].filter(([, row]) => isFilled(row));
}

/** The field behind a path in the schedule, whose lists lack the rows that were removed or empty. */
export function fieldAt(fields: Fields, path: string): string {
  return path.replace(
    /^(triggers|exclusions)\.(\d+)/,
    (_, list: List, index: string) => filledRows(fields, list)[Number(index)]?.[0] ?? '',
  );
}

function readObject(text: unknown, name: string): Params {
  if (typeof text !== 'string' || text.trim() === '') return {};
  try {
    return validate(jsonObject, parseJson(text), 'it');
  } catch (error) {
    throw new UserError(`${name}: ${messageOf(error)}`);
  }
}

/** Leaves out empty fields, and reads times and params. */
export function readFields(fields: Fields, defaultZone: unknown): Fields {
  const read = (name: string, value: unknown): unknown => {
    if (name === 'params') return readObject(value, "a trigger's params");
    const isReading = TIMES.has(name) && CLOCK_READING.test(String(value));
    const wall = isReading ? Date.parse(`${String(value)}Z`) : NaN;
    if (Number.isNaN(wall)) return value;
    return new Date(instantOf(wall, validate(timeZone, fields.zone || defaultZone, 'zone')));
  };
  const given = pickBy(fields, (value) => value !== '');
  return mapValues(given, (value, name) => read(name, value));
}

export function readTiming(fields: Fields): Fields {
  const zone = fields.zone || 'UTC';
  const read = (list: List): Fields[] =>
    filledRows(fields, list).map(([, row]) => readFields(row, zone));
  return { zone, triggers: read('triggers'), exclusions: read('exclusions') };
}

/** The editor's fields as the API's input. `shown` are the parameters that had a field. */
export function readForm(fields: Fields, shown: Parameter[]): Fields {
  const { id, ...plainFields } = pickBy(fields, (_, name) => !name.includes('.'));
  const typed = Object.fromEntries(shown.map(({ name }) => [name, fields[`param.${name}`]]));
  // Defaults are left to each run, and a required value may come from a trigger.
  const optional = shown.map((parameter) => ({ ...parameter, nullable: true, default: undefined }));
  const params = {
    ...readObject(fields.params, 'params'),
    ...applyParameters(optional, typed, true),
  };
  return { ...plainFields, ...readTiming(fields), params };
}

function rowFields(list: List, rows: (object & { zone?: string })[], zone: string): Fields {
  const write = (value: unknown, rowZone: string): unknown => {
    if (!(value instanceof Date)) return typeof value === 'object' ? toJson(value) : value;
    return new Date(wallTime(value.getTime(), rowZone)).toISOString().replace(/(\.000)?Z$/, '');
  };
  const entries = rows.flatMap((row, index) =>
    Object.entries(row).map(([name, value]) => [
      `${list}.${index}.${name}`,
      write(value, row.zone ?? zone),
    ]),
  );
  return Object.fromEntries(entries) as Fields;
}

/** An empty field means no value, and a browser drops line breaks, so those stay in the JSON. */
function fitsField(value: unknown): boolean {
  return typeof value === 'string' ? /^[^\r\n]+$/.test(value) : value !== null;
}

/** The fields that `readForm` would read as this schedule. */
export function toFields(schedule: Schedule, shown: Parameter[]): Fields {
  const { key, description, zone, retention_days, configured } = schedule;
  const others = { ...schedule.params };
  const typed: Fields = {};
  for (const { name } of shown) {
    if (!Object.hasOwn(others, name) || !fitsField(others[name])) continue;
    typed[`param.${name}`] = others[name];
    delete others[name];
  }
  return {
    id: schedule._id,
    queue: String(schedule.queue),
    ...{ key, description, zone, retention_days },
    ...configured,
    ...rowFields('triggers', schedule.triggers, zone),
    ...rowFields('exclusions', schedule.exclusions, zone),
    ...typed,
    params: Object.keys(others).length > 0 ? toJson(others, { pretty: true }) : '',
  };
}
