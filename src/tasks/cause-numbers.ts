import { STATUS_CODES } from 'node:http';

// Tells an error's code, which names its cause, from the ids and amounts around it.

const UNIT = String.raw`%|(?:[kKMGT]i?B|B|bytes?|ms|s|secs?|seconds?|m|mins?|minutes?|h|hours?|days?)\b`;
/** A word with a digit in it, or a run of hex. An amount takes its sign and unit along. */
const TOKEN = new RegExp(
  String.raw`(?<![\p{L}\d_])(?:[-+]?[$€£]?(?=[\p{L}_+-]*\d)[\p{L}\d_]+(?:[-+.,][\p{L}\d_]+)*=*` +
    String.raw`|[a-f]{7,}\b)( ?(?:${UNIT}))?`,
  'gu',
);

const TERM =
  /^(utf-?\d+|sha-?\d+(sum)?|md5(sum)?|base64|ipv[46]|s3|ec2|pop3|imap4\w*|http2|x509|oauth2|u?int\d+|(tls|ssl)v?[\d.]+|python\d)$/i;
/** ORA-00942, E11000, AADSTS50126, and SMTP's 5.1.1. */
const CODE =
  /^((ORA|PLS|TNS|SQL|AADSTS|TS|HTTP|SMTP|ERR(OR)?(_[A-Z]+)*|E)[-_]?\d{1,6}[A-Z]?|[245]\.\d{1,3}\.\d{1,3})$/;
const AFTER_CODE_WORD =
  /((?<!zip |postal |post )code|errno|status|signal|sqlstate|hresult|\brc)["']?[ :=[(]+["']?$|\b(error|err|exit|exited( with)?) [#(]?$/i;
/** HTTP, SMTP and FTP report failures in this range. */
const REPLY = /^([45]\d\d)(-.*)?$/;
const AFTER_REPLY_WORD =
  /\b(https?|http\/[\d.]+|smtp|lmtp|imap|ftp|api|server|gateway|upstream|error|failed|failure|rejected|refused|deferred|bounced|said|says|got|received|returned|answered|replied|reply|responded|response|with|(status|code|reply|response) was)[ :=[(]+$/i;
const COUNTED =
  /^ (of|items|rows|records|files|blocks|emails|messages|attempts|retries|tries|times|lines)\b/;

function isReply(code: string, before: string, after: string): boolean {
  if (AFTER_REPLY_WORD.test(before) || /^ [245]\.\d+\.\d/.test(after)) return true;
  if (after.startsWith(` ${STATUS_CODES[code]}`) || /^ (error|response)\b/i.test(after)) {
    return true;
  }
  const isBracketed = /(^|\s)[[(]$/.test(before) && /^[\])]/.test(after);
  const opensClause = /(^|[:;,>-] )$/.test(before) && /^:? [\p{L}<]/u.test(after);
  return isBracketed || opensClause || (before === '' && after === '');
}

function isCode(token: string, before: string, after: string): boolean {
  if (TERM.test(token) || CODE.test(token) || before.endsWith('HTTP/')) return true;
  if (COUNTED.test(after)) return false;
  if (/^(-?\w{1,6}|0x[\da-f]{1,8})$/i.test(token) && AFTER_CODE_WORD.test(before)) return true;
  const [, code, rest] = REPLY.exec(token) ?? [];
  if (code === undefined) return false;
  // A reply of several lines joins its code to the text: 550-5.1.1.
  return rest ? CODE.test(rest.slice(1)) : isReply(code, before, after);
}

/** `text` with `<n>` for each id and amount. */
export function withoutNumbers(text: string): string {
  return text.replace(TOKEN, (token: string, unit: string | undefined, at: number) => {
    const isKept = !unit && isCode(token, text.slice(0, at), text.slice(at + token.length));
    return isKept ? token : '<n>';
  });
}
