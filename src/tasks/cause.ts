import { createHash } from 'node:crypto';
import { stripVTControlCharacters } from 'node:util';
import { wellFormed } from '../common/text.js';
import { withoutNumbers } from './cause-numbers.js';

export interface Cause {
  /** Stored on each task as `cause`. */
  key: string;
  /** The error without what differs from task to task. */
  message: string;
}

const MAX_ERROR_LENGTH = 500;
/** Errors are clipped, so the ends of two long ones differ by where the cut fell. */
const KEYED_LENGTH = 200;
/** Stack frames, closing brackets, and the line with which Node.js signs a crash. */
const SAYS_NOTHING = /^(at |Node\.js v\d|[^\p{L}\d]*$)/u;

/** The line of a failed task's output that best says what went wrong. Pass the output's end. */
export function errorLine(status: number, stderr: string, stdout: string): string {
  const lastLine = (text: string): string | undefined =>
    stripVTControlCharacters(text)
      .split(/[\r\n]/)
      .map((line) => line.trim())
      .findLast((line) => !SAYS_NOTHING.test(line));
  return clipError(lastLine(stderr) ?? lastLine(stdout) ?? `status ${status}`);
}

export function clipError(text: string): string {
  return wellFormed(text.slice(0, MAX_ERROR_LENGTH));
}

const QUOTED = /(?<![\p{L}\d])(["'`‘“])([^"'`’”]*)(["'`’”])(?![\p{L}\d])/gu;
const INTRODUCES_ERROR = /(error|code|message|reason|status|type)["']? ?[:=] ?$/i;

/** Quotes hold a name, unless they hold a code, a sentence or the key of a JSON object. */
function withoutQuoted(text: string): string {
  return text.replace(QUOTED, (whole, open: string, inner: string, close: string, at: number) => {
    const before = text.slice(0, at);
    const isKey = /[{,] ?$/.test(before) && text[at + whole.length] === ':';
    const isCode = /^(E[A-Z]{2,}|[A-Z]+(_[A-Z]+)+)$/.test(inner) || INTRODUCES_ERROR.test(before);
    const isSentence = inner.split(' ').length > 3 && !/^\S*[/\\]|\.\w{2,4}$/.test(inner);
    return isKey || isCode || isSentence ? whole : `${open}<name>${close}`;
  });
}

const DAY = '(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?';
const MONTH = '(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)';
const CLOCK = String.raw`\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[-+]\d\d:?\d\d)?`;
const DATE = String.raw`\d{4}[-/]\d\d[-/]\d\d|${DAY}(?:\d\d?[ -]${MONTH}[ -]\d{4}|${MONTH} \d\d?)`;
/** The rest of a path or URL, without the punctuation that follows it. */
const REST = String.raw`[^\s"'<>]*[^\s"'<>.,:;)\]]`;
const OWNER = '(?:user(?:name)?|mailbox|account|login)';
const WORD = String.raw`[\p{L}\d_.-]+`;
const NAME = `(?!(?:is|was|has|does|did|can|could|will|may|not|here|found|in|on|at|with)(?: |$))${WORD}`;

/** In order: each pattern may rely on the earlier ones having taken their share. */
const VARIABLES: [placeholder: string, pattern: string][] = [
  ['<url>', String.raw`\b[a-z][a-z\d+]*://${REST}`],
  ['<address>', String.raw`(?<![\p{L}\d._%+=-])[\p{L}\d_][\p{L}\d._%+'-]*@[\p{L}\d.-]*[\p{L}\d]`],
  ['<address>', String.raw`\b(?:[\da-fA-F]{2}:){5}[\da-fA-F]{2}\b`],
  ['<time>', String.raw`(?<![\w:/-])(?:(?:${DATE})(?:[T ]${CLOCK})?|${CLOCK})(?![\w/-]|:\w)`],
  ['<address>', String.raw`(?:::ffff:)?\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?\b`],
  ['<address>', String.raw`(?<![\w:])\[?(?:[\da-f]{0,4}:){2,8}[\da-f]{1,5}(?:\](?::\d+)?)?(?!\w)`],
  ['<path>', String.raw`(?<=^|: )/[^:]+\.\w{1,5}(?=: |$)`],
  ['<path>', String.raw`(?<![\p{L}\d>])(?:~?/|\.\.?/|[A-Za-z]:[\\/]|\\\\)${REST}`],
  // `read/write` and `HTTP/1.1` are words. A relative path has an extension, a digit or more parts.
  ['<path>', String.raw`(?<![\p{L}\d_.-])(?!HTTP/|\d+/\d+\b)${WORD}/(?=\S*[/.\d]\w)${REST}`],
  // Hosts and files. In `java.io.IOException` the capital marks the name of an error.
  ['<name>', String.raw`(?<![\p{L}\d_.-])${WORD}\.[a-z][a-z\d]+(?::\d+)*(?![\p{L}\d_(]|\.\w)`],
  ['<name>', String.raw`(?<=\b${OWNER}=|\b(?:for|such|[Uu]nknown) ${OWNER}:? )${NAME}`],
  ['<name>', String.raw`(?<=\b(?:failed|denied|refused|found|exceeded) for )${WORD}(?=:|$)`],
  ['<name>', String.raw`(?<=\b(?:${OWNER}|User|Mailbox|Account) )${NAME}(?= (?:not|does|is|has) )`],
];

const PATTERNS = VARIABLES.map(([placeholder, pattern]) => ({
  placeholder,
  pattern: new RegExp(pattern, 'gu'),
}));

/** One task names a host where another has its address, or counts "1 row" against "2 rows". */
function keyOf(message: string): string {
  const shape = message
    .replace(/["'`‘“]?<(?:url|address|time|path|name|n)>["'`’”]?/g, '*')
    .replace(/\*(?:,? \*)+/g, '*')
    .replace(/(?<=\* \p{L}+)s\b/gu, '');
  return createHash('sha256').update(shape.slice(0, KEYED_LENGTH)).digest('hex').slice(0, 16);
}

/** Groups errors that differ only in ids, amounts, times, paths and addresses. Codes are kept. */
export function causeOf(error: string): Cause {
  const line = stripVTControlCharacters(clipError(error)).replace(/[\s\p{Control}]+/gu, ' ');
  const named = PATTERNS.reduce(
    (text, { pattern, placeholder }) => text.replace(pattern, placeholder),
    withoutQuoted(line.trim()),
  );
  const message = withoutNumbers(named).replace(/<(<\w+>)>/g, '$1') || 'no message';
  return { key: keyOf(message), message };
}
