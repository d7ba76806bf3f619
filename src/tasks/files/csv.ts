import { UserError } from '../../common/errors.js';
import { paramsOfCsvRow } from '../export/restore.js';
import { atPlace, type Row } from '../submit/rows.js';
import { csvRecords, type CsvRecord, type Dialect } from './csv-records.js';
import type { Text } from './text.js';

const MAX_COLUMNS = 5000;
const MAX_TITLE_ROWS = 20;
const TOTAL = /^((grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|somme|suma):?$/i;
const AMOUNT = /^[-+\d\s.,:%\p{Currency_Symbol}]+$/u;

/** The row that names the params. A column without a name has the empty one, and must be empty. */
export interface Header {
  names: string[];
  line: number;
}

const isFilled = (cell: string): boolean => cell.trim() !== '';
const widthOf = ({ cells }: CsvRecord): number => cells.findLastIndex(isFilled) + 1;
const looseName = (name: string): string => name.toLowerCase().replaceAll(/[\s_-]/g, '');

/**
 * The first row, unless the file begins with # comments, or a title: rows that a blank one parts from a wider
 * table. Taking a title for the header could only end in a refusal.
 */
function pickHeader(top: CsvRecord[]): CsvRecord | undefined {
  const isWide = top.some((record) => widthOf(record) > 1);
  const isComment = (record: CsvRecord): boolean =>
    isWide && widthOf(record) === 1 && record.cells[0]?.[0] === '#';
  const start = top.findIndex((record) => widthOf(record) > 0 && !isComment(record));
  const blank = top.findIndex((record, index) => index > start && widthOf(record) === 0);
  const next = top.slice(blank).find(widthOf);
  if (start < 0 || blank < 0 || !next) return top[start];
  const isTitle = top.slice(start, blank).every((record) => widthOf(record) < widthOf(next));
  return isTitle ? next : top[start];
}

function namesIn(record: CsvRecord, declared: string[]): string[] {
  const typed = record.cells.slice(0, widthOf(record)).map((cell) => cell.trim());
  if (typed.length > MAX_COLUMNS) throw new UserError(`there are over ${MAX_COLUMNS} columns`);
  // People write "User ID" for the parameter that the plugin calls user_id.
  const absent = declared.filter((name) => !typed.includes(name));
  const names = typed.map((name) =>
    declared.includes(name)
      ? name
      : (absent.find((wanted) => looseName(wanted) === looseName(name)) ?? name),
  );
  const repeated = names.find((name, index) => name !== '' && names.indexOf(name) < index);
  if (repeated) throw new UserError(`two columns are called "${repeated.slice(0, 100)}"`);
  return names;
}

export async function readHeader(
  text: Text,
  dialect: Dialect,
  declared: string[],
): Promise<Header> {
  let top: CsvRecord[] = [];
  try {
    for await (const records of csvRecords(text, dialect)) {
      top = top.concat(records.slice(0, MAX_TITLE_ROWS - top.length));
      if (top.length === MAX_TITLE_ROWS) break;
    }
  } catch (error) {
    // A fault below the header is reported in its turn, after those above it.
    if (!top.some(widthOf)) throw error;
  }
  const record = pickHeader(top);
  if (!record) throw new UserError('the file has no header row');
  const { line } = record;
  return { line, names: atPlace(`line ${line}`, () => namesIn(record, declared)) };
}

function rowOf({ names, line: headerLine }: Header, { cells, line }: CsvRecord): Row {
  const stray = cells.findIndex((cell, index) => !names[index] && isFilled(cell));
  if (cells.length < names.length || stray >= 0) {
    const fault =
      stray >= 0 && stray < names.length
        ? `column ${stray + 1} has a value, but no name in the header on line ${headerLine}`
        : `it has ${cells.length} cell(s), and the header on line ${headerLine} has ${names.length}`;
    const hint = 'if the file is sound, give its header_line or its delimiter';
    throw new UserError(fault, { hint });
  }
  const named = names.map((name, index) => [name, cells[index] as string] as const);
  const row = Object.fromEntries(named.filter(([name]) => name !== ''));
  const params = paramsOfCsvRow(row);
  // A row of our own export comes with its types.
  return { params, line, fromText: params === row };
}

/** A word such as "Total", and then only amounts. */
function isTotals({ cells }: CsvRecord): boolean {
  const [label = '', ...others] = cells.filter(isFilled);
  return cells.length > 1 && TOTAL.test(label.trim()) && others.every((cell) => AMOUNT.test(cell));
}

/** A row for each record below the header that is not blank. */
export async function* csvRows(text: Text, dialect: Dialect, header: Header): AsyncGenerator<Row> {
  let count = 0;
  let last: CsvRecord | undefined;
  for await (const records of csvRecords(text, dialect)) {
    for (const record of records) {
      if (record.line <= header.line || widthOf(record) === 0) continue;
      yield atPlace(`line ${record.line}`, () => rowOf(header, record));
      count += 1;
      last = record;
    }
  }
  // To queue it or to drop it would each be a guess.
  if (last && count > 1 && isTotals(last)) {
    const advice = 'remove it, or if it is a task, move it up';
    throw new UserError(`line ${last.line}: this looks like a row of totals; ${advice}`);
  }
}
