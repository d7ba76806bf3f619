import type { Express } from 'express';
import helmet from 'helmet';
import type { Context } from '../../database/context.js';

const SELF = ["'self'"];
const NONE = ["'none'"];

export function secure(app: Express, _context: Context): void {
  const directives = {
    defaultSrc: SELF,
    baseUri: NONE,
    objectSrc: NONE,
    formAction: SELF,
    frameAncestors: NONE,
  };
  app.use(
    helmet({
      contentSecurityPolicy: { useDefaults: false, directives },
      // Without a referrer, a browser sends `Origin: null` with our own forms.
      referrerPolicy: { policy: 'same-origin' },
      strictTransportSecurity: false,
    }),
  );
}
