import { UserError } from '../../common/errors.js';
import { isObject, parseJson } from '../../common/json.js';
import { paramsOfJsonLine } from '../export/restore.js';
import { atPlace, type Row } from '../submit/rows.js';
import { checkRowLength, type Text } from './text.js';

function rowOf(text: string, line: number): Row {
  return atPlace(`line ${line}`, () => {
    const value = parseJson(text);
    if (!isObject(value)) throw new UserError('each line must be one JSON object');
    return { params: paramsOfJsonLine(value), line };
  });
}

/** A row for each line that is not blank. */
export async function* jsonLineRows(text: Text): AsyncGenerator<Row> {
  let line = 1;
  let rest = '';
  for await (const piece of text.pieces()) {
    const parts = piece.split('\n');
    const unfinished = parts.pop() as string;
    for (const part of parts) {
      const whole = rest + part;
      if (whole.trim()) yield rowOf(whole, line);
      rest = '';
      line += 1;
    }
    rest += unfinished;
    checkRowLength(rest.length, line);
  }
  if (rest.trim()) yield rowOf(rest, line);
}
