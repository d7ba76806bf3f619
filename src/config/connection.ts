import { z } from 'zod';
import { flag } from '../common/validate.js';
import { pathFrom, secretFrom } from './values.js';

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- Config is derived from it
export function connectionKeys(directory: string) {
  const secret = secretFrom(directory);
  const path = pathFrom(directory);

  // The names are those of Perl's IO::Socket::SSL and MongoDB driver, to which Disbatch gave them.
  const sslSettings = z.strictObject({
    SSL_ca_file: path.nullish(),
    SSL_ca_path: path.nullish(),
    SSL_cert_file: path.nullish(),
    SSL_key_file: path.nullish(),
    SSL_crl_file: path.nullish(),
    SSL_verify_mode: z.coerce.number().int().min(0).nullish(),
    SSL_verifycn_scheme: z.string().nullish(),
    SSL_verifycn_name: z.string().nullish(),
    SSL_cipher_list: z.string().nullish(),
  });
  const attributes = z.strictObject({
    ssl: z.union([sslSettings, flag], { error: 'must be true, false or SSL_ settings' }).nullish(),
    username: z.string().nullish(),
    password: secret.nullish(),
    db_name: z.string().nullish(),
    auth_mechanism: z.string().nullish(),
    replica_set_name: z.string().nullish(),
  });

  return {
    mongohost: secret.optional(),
    database: z
      .string()
      .regex(/^[^/\\. "$\0]{1,63}$/, { error: 'must have 1 to 63 characters, and none of /\\. "$' })
      .default('batchyard'),
    data_dir: path.prefault('data'),
    /** Passwords, by the name of the MongoDB user. */
    auth: z.record(z.string(), secret.nullable()).optional(),
    attributes: attributes.prefault({}),
  };
}
