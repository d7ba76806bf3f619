import { z } from 'zod';
import { integer, oneOf, removable } from '../../common/validate.js';
import type { Parameter } from '../../config/plugins.js';
import type { Row } from '../submit/rows.js';
import { submitOptions } from '../submit/submit.js';
import { DELIMITERS, dialectOf } from './csv-records.js';
import { csvRows, readHeader } from './csv.js';
import type { RowFile } from './file.js';
import { jsonLineRows } from './json-lines.js';
import { openText } from './text.js';

type DelimiterName = keyof typeof DELIMITERS;
const DELIMITER_NAMES = Object.keys(DELIMITERS) as DelimiterName[];

const nameOf = (delimiter: unknown): unknown =>
  DELIMITER_NAMES.find((name) => DELIMITERS[name] === delimiter) ?? delimiter;

/** What a file's submission may say. Whatever it leaves out of how to read the file is found. */
export const fileOptions = submitOptions
  .extend({
    charset: removable(z.string().max(40)),
    delimiter: removable(z.preprocess(nameOf, oneOf(DELIMITER_NAMES))),
    header_line: removable(integer('must be a line number', 1)),
  })
  .partial();

export type FileOptions = z.output<typeof fileOptions>;

export interface OpenFile {
  /** How it is being read, for the sender to check. */
  read_as: { charset: string; delimiter?: string; header_line?: number };
  rows: AsyncIterable<Row>;
}

export async function openFile(
  file: RowFile,
  options: FileOptions,
  declared: Parameter[],
): Promise<OpenFile> {
  const text = await openText(file.spool, options.charset);
  const { charset } = text;
  if (file.format === 'jsonl') return { read_as: { charset }, rows: jsonLineRows(text) };

  const dialect = await dialectOf(text, options.delimiter && DELIMITERS[options.delimiter]);
  dialect.firstLine = options.header_line ?? dialect.firstLine;
  const names = declared.map(({ name }) => name);
  const header = await readHeader(text, dialect, names);
  const delimiter = String(nameOf(dialect.delimiter));
  return {
    read_as: { charset, delimiter, header_line: header.line },
    rows: csvRows(text, dialect, header),
  };
}
