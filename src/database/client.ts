import { MongoClient, type MongoClientOptions } from 'mongodb';
import type { Config } from '../config/schema.js';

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
};

export async function connectClient(config: Config, url: string): Promise<MongoClient> {
  return new MongoClient(url, OPTIONS).connect();
}
