import { stringify } from 'lossless-json';

export type Cell = string | number | null | undefined;

/** Users' text must not move the cursor or start a line of its own. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) => (/\s/.test(control) ? ' ' : '\uFFFD'));
}

export function say(line: string): void {
  console.log(printable(line));
}

export function printJson(value: unknown): void {
  console.log(stringify(value));
}

/** With no commas in the number, since scripts read it. */
export function taskCount(count: number): string {
  return count === 1 ? '1 task' : `${count} tasks`;
}

/** `columns` maps each heading to the way to read its cell. Numbers line up on the right. */
export function printTable<Row>(rows: Row[], columns: Record<string, (row: Row) => Cell>): void {
  const padded = Object.entries(columns).map(([heading, read]) => {
    const cells = rows.map(read);
    const texts = [heading.toUpperCase(), ...cells.map((cell) => printable(String(cell ?? '-')))];
    const width = texts.reduce((widest, text) => Math.max(widest, text.length), 0);
    const isNumeric = cells.some((cell) => typeof cell === 'number');
    return texts.map((text) => (isNumeric ? text.padStart(width) : text.padEnd(width)));
  });
  for (let line = 0; line <= rows.length; line += 1) {
    const cells = padded.map((column) => column[line]);
    console.log(cells.join('  ').trimEnd());
  }
}
