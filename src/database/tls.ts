import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { MongoClientOptions } from 'mongodb';
import { messageOf, UserError } from '../common/errors.js';
import type { Config } from '../config/schema.js';

type SslSettings = Config['attributes']['ssl'];

function read(path: string | null | undefined): Buffer | undefined {
  return path ? readFileSync(path) : undefined;
}

function readFolder(folder: string | null | undefined): Buffer[] {
  if (!folder) return [];
  return readdirSync(folder)
    .map((name) => join(folder, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .map((path) => readFileSync(path));
}

function fromSettings(ssl: Extract<SslSettings, object>): MongoClientOptions {
  const isVerified = ssl.SSL_verify_mode !== 0;
  const authorities = isVerified ? [read(ssl.SSL_ca_file) ?? [], readFolder(ssl.SSL_ca_path)] : [];
  const ca = authorities.flat();
  return {
    tls: true,
    ca: ca.length > 0 ? ca : undefined,
    cert: read(ssl.SSL_cert_file),
    // One file may hold both.
    key: read(ssl.SSL_key_file ?? ssl.SSL_cert_file),
    crl: read(ssl.SSL_crl_file),
    ciphers: ssl.SSL_cipher_list ?? undefined,
    servername: ssl.SSL_verifycn_name ?? undefined,
    tlsAllowInvalidCertificates: isVerified ? undefined : true,
    tlsAllowInvalidHostnames: ssl.SSL_verifycn_scheme === 'none' ? true : undefined,
  };
}

/** The driver's options for the config's `attributes.ssl`. */
export function tlsOptions(ssl: SslSettings): MongoClientOptions {
  if (!ssl) return {};
  if (ssl === true) return { tls: true };
  try {
    return fromSettings(ssl);
  } catch (error) {
    throw new UserError(`attributes.ssl names a file that cannot be read: ${messageOf(error)}`);
  }
}
