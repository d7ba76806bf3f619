import type { Express } from 'express';
import helmet from 'helmet';
import type { Context } from '../../database/context.js';

const SELF = ["'self'"];
const NONE = ["'none'"];

/** Sets the security headers, and whose X-Forwarded headers are believed. */
export function secure(app: Express, { config }: Context): void {
  // Left unset, it is inherited from an app that mounts this one.
  if (config.trusted_proxies.length > 0) app.set('trust proxy', config.trusted_proxies);
  app.disable('x-powered-by');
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
      xFrameOptions: { action: 'deny' },
      // It binds every port and path of the host, so it is for the host's owner to set.
      strictTransportSecurity: false,
    }),
  );
}
