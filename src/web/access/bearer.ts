import type { Response } from 'express';
import { errors, jwtVerify, type JWTPayload } from 'jose';
import { Forbidden } from '../../common/errors.js';
import type { Config } from '../../config/schema.js';
import type { Actor, Context } from '../../database/context.js';
import { REALM, Unauthorized } from './refusals.js';

type Settings = NonNullable<Config['jwt']>;

const MAX_NAME_LENGTH = 200;

export function refuseToken(res: Response, message: string, isInvalid = true): Unauthorized {
  const reason = isInvalid ? ', error="invalid_token"' : '';
  res.setHeader('WWW-Authenticate', `Bearer realm="${REALM}"${reason}`);
  return new Unauthorized(message);
}

function roleOf(claims: JWTPayload, jwt: Settings, { users }: Config): Actor['role'] | undefined {
  const claim = claims[jwt.role_claim];
  if (claim === undefined) {
    return users.find(({ name }) => name === claims.sub)?.role ?? jwt.default_role;
  }
  return (['operator', 'viewer'] as const).find((role) => [claim].flat().includes(role));
}

/** Whom a JWT speaks for. Its signature, algorithm and expiry must hold. */
export async function readToken(
  { config, clock }: Context,
  token: string,
  res: Response,
): Promise<Pick<Actor, 'name' | 'role'>> {
  const { jwt } = config;
  if (!jwt) throw refuseToken(res, 'this server is not set up for bearer tokens');
  const { key, algorithms, issuer, audience } = jwt;
  const rules = { algorithms, issuer, audience, requiredClaims: ['exp'], currentDate: clock.now() };
  const { payload } = await jwtVerify(token, key, rules).catch((error: unknown) => {
    const reason = error instanceof errors.JOSEError ? error.message : 'it cannot be read';
    const isExpired = error instanceof errors.JWTExpired;
    throw refuseToken(res, isExpired ? 'the token has expired' : `the token is refused: ${reason}`);
  });

  const role = roleOf(payload, jwt, config);
  if (!role) throw new Forbidden(`the token's "${jwt.role_claim}" must be viewer or operator`);
  const name = typeof payload.sub === 'string' ? payload.sub.slice(0, MAX_NAME_LENGTH) : '';
  return { name: name || 'token', role };
}
