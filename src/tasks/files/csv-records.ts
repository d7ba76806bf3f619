import { parse, type CsvError } from 'csv-parse';
import { UserError } from '../../common/errors.js';
import { checkRowLength, countBreaks, type Text } from './text.js';

export const DELIMITERS = { comma: ',', semicolon: ';', tab: '\t', pipe: '|' };

const SAMPLE_LINES = 20;
/** Stands for a quoted cell, whose content says nothing about the file. */
const QUOTED = '""';
/** Excel's way for a first line to name the delimiter. */
const SEP_LINE = /^"?sep=(.)"?[,;\t]*$/i;

const COMPLAINTS: Record<string, string> = {
  CSV_QUOTE_NOT_CLOSED: 'a quote is opened and never closed',
  CSV_INVALID_CLOSING_QUOTE: 'text follows a closing quote; inside quotes, write a quote twice',
  INVALID_OPENING_QUOTE: 'a cell holds a quote; put the cell in quotes and write that one twice',
};

export interface Dialect {
  delimiter: string;
  /** Whether a space follows each delimiter, and so is no part of the cell. */
  isSpaced: boolean;
  /** Where the content starts. */
  firstLine: number;
}

export interface CsvRecord {
  cells: string[];
  /** Where it starts; quoted cells may span lines. */
  line: number;
}

// csv-parse's own discovery may pick any character, a letter too, and throws on non-ASCII text.
function likeliestDelimiter(lines: string[]): string {
  const score = (delimiter: string): number => {
    const counts = lines.map((line) => line.split(delimiter).length - 1);
    const inHeader = counts[0] ?? 0;
    // The right one divides every row alike. A pipe is too common in text to go by anything less.
    if (inHeader > 0 && counts.every((count) => count === inHeader)) return 1e6 + inHeader;
    // Below a title, a header and its first row are divided alike. Any less is a cell's own text.
    const hasTable = counts.some((count, index) => count > 0 && count === counts[index + 1]);
    if (delimiter === DELIMITERS.pipe || (inHeader === 0 && !hasTable)) return 0;
    return 1000 * Math.min(inHeader, 100) + counts.filter(Boolean).length;
  };
  return Object.values(DELIMITERS).reduce((best, next) =>
    score(next) > score(best) ? next : best,
  );
}

/** How the file is written, going by its first lines. */
export async function dialectOf(text: Text, named?: string | null): Promise<Dialect> {
  const top = String((await text.pieces().next()).value);
  const announced = SEP_LINE.exec(top.split(/[\r\n]/, 1)[0] as string)?.[1];
  const lines = top
    .replaceAll(/(?:"[^"]*")+/g, QUOTED)
    .split(/[\r\n]+/, SAMPLE_LINES)
    .slice(announced ? 1 : 0)
    .filter(Boolean);
  const delimiter = named ?? announced ?? likeliestDelimiter(lines);
  const later = lines
    .flatMap((line) => line.split(delimiter).slice(1))
    .filter((cell) => cell !== '' && cell !== QUOTED);
  const isSpaced = delimiter !== '\t' && later.length > 0 && later.every((cell) => cell[0] === ' ');
  return { delimiter, isSpaced, firstLine: announced ? 2 : 1 };
}

/** Every record of the file, blank ones included, in lists of whatever length is at hand. */
export async function* csvRecords(text: Text, dialect: Dialect): AsyncGenerator<CsvRecord[]> {
  const ready: CsvRecord[] = [];
  let line = 1;
  let unfinished = 0;
  const parser = parse({
    delimiter: dialect.delimiter,
    ltrim: dialect.isSpaced,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    // A stream that fails drops the records that it holds, and with them the way to the bad line.
    on_record(cells: string[]) {
      if (line >= dialect.firstLine) ready.push({ cells, line });
      line += cells.reduce((breaks, cell) => breaks + countBreaks(cell), 1);
      unfinished = 0;
      return null;
    },
  }).on('error', () => undefined);

  async function* feed(piece?: string): AsyncGenerator<CsvRecord[]> {
    unfinished += piece?.length ?? 0;
    const error = await new Promise<unknown>((done) => {
      if (piece === undefined) parser.end(done);
      else parser.write(piece, done);
    });
    yield ready.splice(0);
    checkRowLength(unfinished, line);
    if (!error) return;
    const { code, message } = error as CsvError;
    throw new UserError(`line ${line}: ${COMPLAINTS[code] ?? message.slice(0, 200)}`);
  }
  for await (const piece of text.pieces()) yield* feed(piece);
  yield* feed();
}
