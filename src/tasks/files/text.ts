import { isAscii } from 'node:buffer';
import { setImmediate as nextTurn } from 'node:timers/promises';
import chardet from 'chardet';
import iconv from 'iconv-lite';
import { TooLarge, UserError } from '../../common/errors.js';
import type { Spool } from '../../common/spool.js';
import { piecesOf } from './file.js';

const PIECE_BYTES = 2 ** 16;
const MAX_ROW_LENGTH = 16 * 2 ** 20;
/** Below this confidence, out of 100, chardet takes Muñoz for Japanese. */
const SURE = 50;
const UTF8 = 'UTF-8';
const UNREADABLE = '\ufffd';
/** How .xlsx, .ods and .xls files begin. */
const WORKBOOK_MARKS = ['504b0304', 'd0cf11e0'];

export function countBreaks(text: string): number {
  return text.match(/\r\n?|\n/g)?.length ?? 0;
}

export function checkRowLength(length: number, line: number): void {
  if (length > MAX_ROW_LENGTH) throw new TooLarge(`line ${line}: the row is longer than 16 MiB`);
}

/** Where there is too little to go by it answers UTF-8, so that the first odd line is refused. */
function guessCharset(sample: Buffer): string {
  const [best] = chardet.analyse(sample);
  if (best && best.confidence >= SURE && !/8859-1$|1252/.test(best.name)) return best.name;
  // Western accents stand among plain letters; other scripts come in runs.
  return /[\x80-\xff]{3}/.test(sample.toString('latin1')) ? UTF8 : 'windows-1252';
}

/**
 * UTF-8 is never left to a guess: a file that is mostly so is read so, and refused if it is spoilt.
 * `isClean` says that it is not.
 */
async function survey(spool: Spool): Promise<{ charset: string; isClean: boolean }> {
  const strict = new TextDecoder(UTF8, { fatal: true });
  let hadUtf8 = false;
  let piece: Buffer = Buffer.alloc(0);
  try {
    for (piece of piecesOf(spool, PIECE_BYTES)) {
      strict.decode(piece, { stream: true });
      hadUtf8 ||= !isAscii(piece);
      await nextTurn();
    }
    strict.decode();
    return { charset: UTF8, isClean: true };
  } catch {
    const beyondAscii = piece.toString().match(/[\u0080-\uffff]/g) ?? [];
    const spoilt = beyondAscii.filter((character) => character === UNREADABLE);
    const isUtf8 = hadUtf8 || 2 * spoilt.length <= beyondAscii.length;
    return { charset: isUtf8 ? UTF8 : guessCharset(piece), isClean: false };
  }
}

export interface Text {
  charset: string;
  /** Starts at the top each time that it is called. */
  pieces(): AsyncGenerator<string>;
}

async function* decode(spool: Spool, charset: string, isClean: boolean): AsyncGenerator<string> {
  const decoder = iconv.getDecoder(charset);
  let line = 1;
  const checked = (text: string): string => {
    if (isClean) return text;
    const spoilt = text.indexOf(UNREADABLE);
    line += countBreaks(spoilt < 0 ? text : text.slice(0, spoilt));
    if (spoilt < 0) return text;
    throw new UserError(`line ${line}: this is not ${charset}; name the encoding with charset`);
  };
  for (const piece of piecesOf(spool, PIECE_BYTES)) {
    yield checked(decoder.write(piece));
    await nextTurn();
  }
  yield checked(decoder.end() ?? '');
}

export async function openText(spool: Spool, named?: string | null): Promise<Text> {
  if (WORKBOOK_MARKS.includes(spool.read(0, Math.min(4, spool.length)).toString('hex'))) {
    throw new UserError('this is a workbook or an archive; save the sheet as CSV');
  }
  const found = await survey(spool);
  const charset = named ?? found.charset;
  if (!iconv.encodingExists(charset)) {
    throw new UserError(`the charset ${String(charset)} is unknown`);
  }
  return { charset, pieces: () => decode(spool, charset, found.isClean) };
}
