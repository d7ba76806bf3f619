import { z } from 'zod';
import { secretFrom } from './values.js';

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- Config is derived from it
export function accessKeys(directory: string) {
  const user = z.strictObject({
    name: z.string().min(1),
    password: secretFrom(directory),
    role: z.enum(['viewer', 'operator']),
  });
  return {
    users: z.array(user).default([]),
    redact: z.array(z.string().min(1)).default([]),
    base_path: z
      .string()
      .regex(/^(\/[\w.~-]+)*\/?$/, { error: 'must be a path such as /batch' })
      .transform((path) => path.replace(/\/$/, ''))
      .default(''),
  };
}
