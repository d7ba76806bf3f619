// The ways to install MongoDB, each into an empty folder that it is given.
import { execFile } from 'node:child_process';
import { access, mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import type { Log } from '../../common/log.js';

export const SERIES = '8.0';
const VERSION = '8.0.23';

export interface Program {
  command: string;
  /** These go before the program's own arguments. */
  args: string[];
}

export interface MongoDb {
  mongod: Program;
  /** Absent where only `mongod` was installed. */
  mongos?: Program;
  emulated: boolean;
}

export interface Source {
  name: string;
  install(folder: string, log: Log): Promise<MongoDb>;
}

export const run = promisify(execFile);

export const sources: Source[] = [
  { name: 'conda-forge', install: installFromConda },
  { name: "MongoDB's own download", install: installFromMongoDb },
];
if (process.platform === 'linux' && process.arch === 'arm64') {
  sources.push({ name: "conda-forge's x86-64 build, under qemu", install: installEmulated });
}

async function installFromConda(folder: string): Promise<MongoDb> {
  const prefix = await createCondaPrefix(folder, [`mongodb=${SERIES}`]);
  const program = (name: string): Program => ({ command: join(prefix, 'bin', name), args: [] });
  return { mongod: program('mongod'), mongos: program('mongos'), emulated: false };
}

async function installFromMongoDb(folder: string, log: Log): Promise<MongoDb> {
  const { downloadMongod } = await import('./download.js');
  const command = await downloadMongod(VERSION, folder, log);
  return { mongod: { command, args: [] }, emulated: false };
}

async function installEmulated(folder: string, log: Log): Promise<MongoDb> {
  const prefix = await createCondaPrefix(
    folder,
    ['--platform', 'linux-64', `mongodb=${VERSION}`, 'sysroot_linux-64=2.34'],
    { CONDA_OVERRIDE_GLIBC: '2.36' },
  );
  const qemu =
    (await which('qemu-x86_64-static', { nothrow: true })) ??
    (await which('qemu-x86_64', { nothrow: true })) ??
    (await unpackQemu(folder, log));
  const program = (name: string): Program => ({
    command: qemu,
    args: ['-L', join(prefix, 'x86_64-conda-linux-gnu/sysroot'), join(prefix, 'bin', name)],
  });
  return { mongod: program('mongod'), mongos: program('mongos'), emulated: true };
}

async function createCondaPrefix(
  folder: string,
  request: string[],
  env: Record<string, string> = {},
): Promise<string> {
  const micromamba = await which('micromamba', { nothrow: true });
  if (!micromamba) throw new Error('micromamba is not on PATH');
  const prefix = join(folder, 'conda');
  await run(micromamba, ['create', '-y', '-p', prefix, '-c', 'conda-forge', ...request], {
    env: { ...process.env, ...env },
  });
  return prefix;
}

/** Takes the emulator out of its Debian package. Nothing is installed, so it needs no root. */
async function unpackQemu(folder: string, log: Log): Promise<string> {
  log.info('Fetching the qemu emulator with apt-get');
  // The system's package lists may be empty or stale, and only root can refresh them.
  const apt = join(folder, 'apt');
  await mkdir(join(apt, 'lists/partial'), { recursive: true });
  const settings = ['-qq', '-o', `Dir::State::lists=${apt}/lists`, '-o', `Dir::Cache=${apt}`];
  await run('apt-get', [...settings, 'update']);

  const unpack = async (debianPackage: string, file: string): Promise<string> => {
    await run('apt-get', [...settings, 'download', debianPackage], { cwd: apt });
    const script = 'dpkg-deb --fsys-tarfile "$1"_*.deb | tar -x -C .. "./$2"';
    await run('sh', ['-c', script, 'sh', debianPackage, file], { cwd: apt });
    await access(join(folder, file));
    return join(folder, file);
  };
  // From Debian 13 the static build is in qemu-user, and qemu-user-static holds only links.
  const qemu = await unpack('qemu-user-static', 'usr/bin/qemu-x86_64-static').catch(() =>
    unpack('qemu-user', 'usr/bin/qemu-x86_64'),
  );
  await rm(apt, { recursive: true });
  return qemu;
}
