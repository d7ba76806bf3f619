import { z } from 'zod';
import { pathFrom, secretFrom } from './values.js';

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- Config is derived from it
export function connectionKeys(directory: string) {
  const secret = secretFrom(directory);
  return {
    mongohost: secret.optional(),
    database: z.string().min(1).default('batchyard'),
    data_dir: pathFrom(directory).prefault('data'),
    auth: z.record(z.string(), secret).optional(),
    attributes: z.record(z.string(), z.unknown()).default({}),
  };
}
