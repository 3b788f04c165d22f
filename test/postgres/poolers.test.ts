import { spawn } from 'node:child_process';
import { chmodSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { hold, tempFolder } from '../support/agent';
import { until } from '../support/chat';
import { DATABASE_URL, emptyDatabase, observed } from '../support/database';
import { freePort } from '../support/free-port';
import { serveOnPostgres } from '../support/listed-chats';

const { PGBOUNCER = '/usr/sbin/pgbouncer' } = process.env;

/** Follows a turn to its end on a second instance, whose store `openStore` gives. */
async function followWith(openStore) {
  const pause = hold();
  const server = await serveOnPostgres([['Once', pause, ' upon a time.']]);
  const other = await server.another({ store: await openStore(server) });
  const tab = server.ann.newTab();
  const turn = tab.say('story');
  await tab.shows('Once');
  const follower = await other.ann.openTab(tab);
  const following = follower.resumeStream();
  await follower.shows('Once');
  pause.release();
  await Promise.all([turn, following]);
  expect(follower.answer).toBe('Once upon a time.');
}

test('with listen: false, a follower gets the answer by polling', async () => {
  let meter;
  await followWith(({ connect, openStore }) => {
    meter = observed(connect());
    return openStore(meter.db, { listen: false });
  });
  expect(meter.sent.filter(({ sql }) => sql.startsWith('listen'))).toEqual([]);
});

test.runIf(DATABASE_URL && existsSync(PGBOUNCER))('behind PgBouncer, no connection is left listening', async () => {
  const { hostname, port, username, pathname } = new URL(DATABASE_URL);
  const [folder, ownPort] = [tempFolder(), await freePort('127.0.0.1')];
  chmodSync(folder, 0o755);
  let bouncer;
  onTestFinished(() => bouncer.kill());
  let pool;
  await followWith(async ({ schema, connect, openStore }) => {
    const database = `host=${hostname} port=${port} user=${username} dbname=${pathname.slice(1)}`;
    const settings = ['listen_addr = 127.0.0.1', `listen_port = ${ownPort}`, 'unix_socket_dir =', 'auth_type = any'];
    const lines = [
      ...['[databases]', `chats = ${database} connect_query='set search_path to ${schema}'`],
      ...['[pgbouncer]', ...settings, 'pool_mode = transaction', 'default_pool_size = 1'],
    ];
    writeFileSync(join(folder, 'settings.ini'), lines.join('\n'));
    // PgBouncer refuses to run as root.
    const asUser = process.getuid() === 0 ? ['-u', 'nobody'] : [];
    bouncer = spawn(PGBOUNCER, [...asUser, join(folder, 'settings.ini')], { stdio: 'ignore' });
    pool = connect({ connectionString: `postgres://${username}@127.0.0.1:${ownPort}/chats`, options: undefined });
    await until(() => pool.query('select 1'));
    return openStore(pool);
  });
  expect((await pool.query('select pg_listening_channels()')).rows).toEqual([]);
});

test.runIf(DATABASE_URL)(
  'the wait for a pool that is busy is no outage, but that for one which stands still is',
  async () => {
    const { connect, openStore } = await emptyDatabase();
    const pool = connect();
    const store = openStore(pool, { statementTimeoutMs: 1000 });
    const read = () => store.getSnapshot({ sessionId: 'chat' });
    await read();
    const ownWork = Promise.all(
      Array.from({ length: 25 * pool.options.max }, () => pool.query('select pg_sleep(0.1)')),
    );
    expect(await read().finally(() => ownWork)).toBeUndefined();

    const taken = await Promise.all(Array.from({ length: pool.options.max }, () => pool.connect()));
    await expect(read()).rejects.toMatchObject({ status: 'UNAVAILABLE' });
    for (const client of taken) {
      client.release();
    }
  },
);
