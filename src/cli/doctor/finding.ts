/** A problem stops the start or harms work; a warning changes what happens; a note informs. */
export const LEVELS = ['problem', 'warning', 'note'] as const;

export interface Finding {
  level: (typeof LEVELS)[number];
  topic: string;
  message: string;
}

/** The three ways to report on `topic`. */
export function reporter(topic: string): Record<Finding['level'], (message: string) => Finding> {
  return {
    problem: (message) => ({ level: 'problem', topic, message }),
    warning: (message) => ({ level: 'warning', topic, message }),
    note: (message) => ({ level: 'note', topic, message }),
  };
}
