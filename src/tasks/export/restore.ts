import { messageOf, UserError } from '../../common/errors.js';
import { isObject, parseJson } from '../../common/json.js';
import type { Params } from '../task.js';
import { columnOf, fromCell, ID_COLUMN, OTHERS_COLUMN } from './columns.js';

const TASK_FIELDS = ['queue', 'status', 'params'];

function readJsonCell(heading: string, text: string): unknown {
  try {
    // Spreadsheets save true and false in capitals.
    return parseJson(/^(TRUE|FALSE)$/.test(text) ? text.toLowerCase() : text);
  } catch (error) {
    throw new UserError(`the column "${heading}" must hold JSON: ${messageOf(error)}`);
  }
}

function entriesOf(heading: string, cell: string): [string, unknown][] {
  const text = fromCell(cell);
  if (heading === OTHERS_COLUMN) {
    const others = readJsonCell(heading, text);
    if (isObject(others)) return Object.entries(others);
    throw new UserError(`the column "${heading}" must hold a JSON object`);
  }
  if (heading.startsWith('task.')) return [];
  // A column that someone added to the file is a param like any other.
  const { name, isJson } = columnOf(heading) ?? { name: heading, isJson: false };
  return [[name, isJson ? readJsonCell(heading, text) : text]];
}

/** A CSV row's params: its cells, or the original params if the file is one of our exports. */
export function paramsOfCsvRow(row: Params): Params {
  if (!(ID_COLUMN in row && OTHERS_COLUMN in row)) return row;
  const entries = Object.entries(row).flatMap(([heading, cell]) =>
    typeof cell === 'string' && cell !== '' ? entriesOf(heading, cell) : [],
  );
  return Object.fromEntries(entries);
}

/** A JSON line's params: the line, or the params of the task in it if it was exported. */
export function paramsOfJsonLine(line: Params): Params {
  const { _id, params } = line;
  const isTask = isObject(_id) && '$oid' in _id && TASK_FIELDS.every((field) => field in line);
  if (!isTask) return line;
  return isObject(params) ? params : {};
}
