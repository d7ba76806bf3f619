/** Drops the halves of surrogate pairs that stand alone, as after a cut. UTF-8 cannot hold them. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, '');
}

/** At most `length` characters, the last of which is an ellipsis if any were left out. */
export function clip(text: string, length: number): string {
  return text.length > length ? `${wellFormed(text.slice(0, length - 1))}…` : text;
}
