import { pino, type Logger } from 'pino';
import pretty from 'pino-pretty';

export type Log = Logger;

export interface LogSettings {
  level: string;
  format: 'auto' | 'json' | 'text';
}

/** Logs go to standard output: JSON lines for a collector, sentences for a terminal. */
export function createLog({ level, format }: LogSettings): Log {
  const options = {
    level,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  const isText = format === 'text' || (format === 'auto' && process.stdout.isTTY);
  const destination = isText
    ? pretty({ sync: true, singleLine: true, ignore: 'pid,hostname' })
    : pino.destination({ sync: true });
  return pino(options, destination);
}
