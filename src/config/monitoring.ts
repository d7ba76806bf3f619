import { z } from 'zod';
import { flag } from '../common/validate.js';
import { timeZone } from './values.js';

export const monitoringKeys = {
  monitoring: flag.default(true),
  balance: z
    .strictObject({
      enabled: flag.optional(),
      log: flag.optional(),
      verbose: flag.optional(),
      pretend: flag.optional(),
      zone: timeZone.optional(),
    })
    .optional(),
};
