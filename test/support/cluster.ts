import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import pg from 'pg';
import { freePort } from './free-port';

export const { POSTGRES_BIN } = process.env;
const HEARTBEAT_MS = 400;

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** A PostgreSQL server of its own, in `folder`. */
async function startPostgres(folder) {
  const port = await freePort('127.0.0.1');
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  function run(program, ...args) {
    // PostgreSQL refuses to run as root.
    const prefix = process.getuid() === 0 ? ['runuser', '-u', 'nobody', '--'] : [];
    const [file, ...rest] = [...prefix, join(POSTGRES_BIN, program), '-D', join(folder, 'data'), ...args];
    return promisify(execFile)(file, rest, { cwd: folder });
  }
  const settings = `-h 127.0.0.1 -p ${port} -k '' -c fsync=off`;
  const control = (...args) => run('pg_ctl', '-w', '-l', join(folder, 'log'), '-o', settings, ...args);

  /** Gives how many there were. */
  async function cutListeners() {
    const client = new pg.Client(url);
    await client.connect();
    const { rowCount } = await client.query(
      `select pg_terminate_backend(pid) from pg_stat_activity where query like 'listen %'`,
    );
    await client.end();
    return rowCount;
  }

  await run('initdb', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync');
  await control('start');
  return {
    url,
    cutListeners,
    restart: (mode) => control('restart', '-m', mode),
    stop: () => control('stop', '-m', 'immediate'),
  };
}

async function bundleInstance(folder, source) {
  const outfile = join(folder, 'instance.cjs');
  symlinkSync(pathOf('../../node_modules'), join(folder, 'node_modules'));
  await build({
    entryPoints: [pathOf(source)],
    outfile,
    bundle: true,
    platform: 'node',
    packages: 'external',
    alias: {
      'genkit-chat-transport/server': pathOf('../../src/server.ts'),
      'genkit-chat-transport/postgres': pathOf('../../src/postgres.ts'),
    },
  });
  return outfile;
}

/** Node.js processes on one PostgreSQL. `crashes` lists the exit codes of those that ended by themselves. */
export async function startCluster({ source = 'instance.ts', size = 2 } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'chat-cluster-'));
  chmodSync(folder, 0o777);
  const runsFile = join(folder, 'runs');
  writeFileSync(runsFile, '');
  const program = await bundleInstance(folder, source);
  const postgres = await startPostgres(folder);
  const env = { DATABASE_URL: postgres.url, RUNS_FILE: runsFile, HEARTBEAT_MS };
  const crashes = [];

  function startInstance() {
    const child = fork(program, { env, execArgv: [] });
    const exited = once(child, 'exit').then(([code]) => child.killed || crashes.push(code));
    const failed = exited.then(() => Promise.reject(new Error('The instance ended before it listened.')));
    const port = Promise.race([once(child, 'message'), failed]).then(([number]) => number);
    port.catch(() => {});
    function kill(signal = 'SIGKILL') {
      child.kill(signal);
      return exited;
    }
    async function freeze(ms) {
      process.kill(child.pid, 'SIGSTOP');
      await sleep(ms);
      process.kill(child.pid, 'SIGCONT');
    }
    return { port, kill, freeze };
  }
  const instances = Array.from({ length: size }, startInstance);

  return {
    postgres,
    crashes,
    runs: () => readFileSync(runsFile, 'utf8').split('\n').filter(Boolean),
    ready: () => Promise.all(instances.map(({ port }) => port)),
    /** A `fetch` that sends each request to the instance that `choose()` names, as a load balancer does. */
    fetchVia: (choose) => async (url, init) =>
      fetch(`http://127.0.0.1:${await instances[choose()].port}${new URL(url).pathname}`, init),
    freeze: (index, ms) => instances[index].freeze(ms),
    /** SIGKILL or another signal, and a new process in its place. */
    async replace(index, signal?) {
      const dying = instances[index].kill(signal);
      instances[index] = startInstance();
      await dying;
    },
    async stop() {
      await Promise.all(instances.map(({ kill }) => kill()));
      await postgres.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
