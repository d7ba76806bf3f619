import { pino, type Logger } from 'pino';
import pretty from 'pino-pretty';

export type Log = Logger;

export interface LogSettings {
  level: string;
  format: 'auto' | 'json' | 'text';
}

/** `text` without the password of any URL in it. */
export function withoutPasswords(text: string): string {
  return text.replace(/(:\/\/[^\s:/"\\]{0,200}:)[^\s/"\\]{1,500}@/g, '$1***@');
}

/** An error's other fields stay out: the driver's hold the documents that it failed to write. */
function describeError(error: unknown): object {
  if (!(error instanceof Error)) return { message: String(error) };
  const { type, message, code, stack } = pino.stdSerializers.err(error) as Record<string, unknown>;
  return { type, message, code, stack };
}

/** Logs go to standard output: JSON lines for a collector, sentences for a terminal. */
export function createLog({ level, format }: LogSettings): Log {
  const options = {
    level,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
    serializers: { err: describeError },
    hooks: { streamWrite: withoutPasswords },
  };
  const isText = format === 'text' || (format === 'auto' && process.stdout.isTTY);
  const destination = isText
    ? pretty({ sync: true, singleLine: true, ignore: 'pid,hostname' })
    : pino.destination({ sync: true });
  return pino(options, destination);
}
