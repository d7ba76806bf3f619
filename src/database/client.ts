import {
  MongoClient,
  MongoServerError,
  type AuthMechanism,
  type MongoClientOptions,
} from 'mongodb';
import { pickBy } from '../common/collections.js';
import { messageOf, UserError } from '../common/errors.js';
import type { Config } from '../config/schema.js';
import { WATCHFUL } from './connection.js';
import { outlastOutage } from './outage.js';
import { tlsOptions } from './tls.js';

const AUTHENTICATION_FAILED = 18;
/** Long enough for most elections, and short enough that a wrong address is soon reported. */
const PATIENCE_MS = 8000;

const OPTIONS: MongoClientOptions = {
  appName: 'batchyard',
  // Acknowledged work must survive a crash of the server and a failover.
  writeConcern: { w: 'majority', wtimeoutMS: 10_000 },
  readPreference: 'primary',
  ignoreUndefined: true,
  serverSelectionTimeoutMS: 3000,
  connectTimeoutMS: 5000,
  heartbeatFrequencyMS: 5000,
  maxPoolSize: 30,
  ...WATCHFUL,
};

/** Disbatch's `auth` has a user for each of its programs. We take the one whose work we do. */
function userIn({ auth = {}, roles }: Config): string | undefined {
  const names = Object.keys(auth).filter((name) => auth[name] !== null);
  const counterpart = roles.includes('node') ? 'disbatchd' : 'disbatch_web';
  const preferred = ['batchyard', counterpart, 'disbatchd', 'disbatch_web'];
  return preferred.find((name) => names.includes(name)) ?? names[0];
}

function signInOptions(config: Config): MongoClientOptions {
  const { username, password, db_name, auth_mechanism } = config.attributes;
  const authMechanism = (auth_mechanism ?? undefined) as AuthMechanism | undefined;
  const user = userIn(config);
  if (user) {
    const auth = { username: user, password: config.auth?.[user] ?? undefined };
    return { auth, authSource: config.database, authMechanism };
  }
  const auth = username ? { username, password: password ?? undefined } : undefined;
  return { auth, authSource: db_name ?? undefined, authMechanism };
}

/** The config's settings for `mongohost`. The embedded server has neither TLS nor users. */
function serverOptions(config: Config): MongoClientOptions {
  if (!config.mongohost) return {};
  const { ssl, replica_set_name } = config.attributes;
  const options = { ...tlsOptions(ssl), ...signInOptions(config), replicaSet: replica_set_name };
  return pickBy<unknown>(options, (value) => value != null);
}

function explain(error: unknown, url: string, { auth }: MongoClientOptions): UserError {
  // The driver may quote the address, and the address may hold a password.
  const address = url.replace(/\/\/.*@/s, '//').replace(/\?.*/s, '');
  const reason = messageOf(error).replaceAll(url, address);
  if (error instanceof MongoServerError && error.code === AUTHENTICATION_FAILED) {
    const user = auth?.username ? `the user ${auth.username}` : 'the user in mongohost';
    return new UserError(`MongoDB at ${address} refused ${user}: check the name and password`);
  }
  const hint = / closed|ECONNRESET/.test(reason) ? '; if it requires TLS, set attributes.ssl' : '';
  return new UserError(`cannot connect to MongoDB at ${address}: ${reason}${hint}`);
}

export async function connectClient(config: Config, host: string): Promise<MongoClient> {
  // Perl's driver takes a bare host and port too.
  const url = host.includes('://') ? host : `mongodb://${host}`;
  const options = { ...OPTIONS, ...serverOptions(config) };
  const connect = async (): Promise<MongoClient> => {
    const client = new MongoClient(url, options);
    return client.connect().catch(async (error: unknown) => {
      await client.close();
      throw error;
    });
  };
  return outlastOutage(connect, PATIENCE_MS).catch((error: unknown) => {
    throw explain(error, url, options);
  });
}
