import { UserError } from '../../common/errors.js';

/** Disbatch's command line sends its password to this realm and no other. */
export const REALM = 'disbatch';

export class Unauthorized extends UserError {
  override readonly status = 401;
}

export class TooManyAttempts extends UserError {
  override readonly status = 429;
}
