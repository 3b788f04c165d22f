import { readFileSync } from 'node:fs';
import { PGlite } from '@electric-sql/pglite';
import { postgresStore } from 'genkit-chat-transport/postgres';
import pg from 'pg';
import { onTestFinished } from 'vitest';

export const { DATABASE_URL } = process.env;

let embedded;

/**
 * An empty schema: on the server at DATABASE_URL, or else in PGlite, where only the latest one can be used.
 * `connect()` gives a new pool each time, or the one PGlite. `drop()` is done for you when the test ends.
 */
export async function emptyDatabase() {
  const schema = `test_${crypto.randomUUID().slice(0, 8)}`;
  const stores = [];
  const pools = [];
  if (!DATABASE_URL) {
    embedded ??= new PGlite();
  }

  function connect(options?) {
    if (!DATABASE_URL) {
      return embedded;
    }
    pools.push(new pg.Pool({ connectionString: DATABASE_URL, options: `-c search_path=${schema}`, ...options }));
    return pools.at(-1).on('error', () => {});
  }
  function openStore(db = connect(), options?) {
    stores.push(postgresStore(db, options));
    return stores.at(-1);
  }
  async function dropOnce() {
    await Promise.all(stores.map((store) => store.close()));
    await db.query(`drop schema ${schema} cascade`);
    await Promise.all(pools.map((pool) => pool.end()));
  }
  let dropping;
  const drop = () => (dropping ??= dropOnce());

  const db = connect();
  await db.query(`create schema ${schema}`);
  if (!DATABASE_URL) {
    await db.query(`set search_path to ${schema}`);
  }
  onTestFinished(drop);
  return { db, schema, connect, openStore, drop };
}

export function loadDump(db, name) {
  const dump = readFileSync(new URL(`../fixtures/${name}`, import.meta.url), 'utf8');
  return db.exec ? db.exec(dump) : db.query(dump);
}

export const TABLES = ['chats', 'snapshots', 'links', 'items', 'streams', 'stream_batches', 'files'];

/** The row that only remembers a deleted chat's id does not count. */
export async function rowCounts(db) {
  const rowsOf = (table) => `genkit_chat_${table}${table === 'chats' ? ' where not is_deleted' : ''}`;
  const counts = TABLES.map((table) => `(select count(*)::integer from ${rowsOf(table)}) as ${table}`);
  return (await db.query(`select ${counts}`)).rows[0];
}

export async function storedText(db) {
  const tables = await Promise.all(
    TABLES.map((table) => db.query(`select stored::text from genkit_chat_${table} as stored`)),
  );
  return JSON.stringify(tables.map(({ rows }) => rows));
}

/**
 * The same pool or PGlite, which notes each statement and its rows in `sent`. `before(sql)` may hold one back or fail
 * it, and `after(sql)` may do so to its reply.
 */
export function observed(db, before?, after?) {
  const sent = [];
  const wrap = (target) =>
    new Proxy(target, {
      get(_, key) {
        const own = {
          async query(sql, values) {
            await before?.(sql);
            const statement = { sql, values };
            sent.push(statement);
            const result = await target.query(sql, values);
            statement.rows = result.rows;
            await after?.(sql);
            return result;
          },
          listen(channel, onMessage) {
            sent.push({ sql: `listen ${channel}` });
            return target.listen(channel, onMessage);
          },
          connect: async () => wrap(await target.connect()),
          transaction: (work) => target.transaction((transaction) => work(wrap(transaction))),
        };
        const value = target[key];
        if (typeof value !== 'function') {
          return value;
        }
        return Object.hasOwn(own, key) ? own[key] : value.bind(target);
      },
    });
  return { db: wrap(db), sent };
}

/** Seeded random choices. */
export function randomFrom(seed) {
  let state = seed;
  function below(limit) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  }
  return { below, pick: (items) => items[below(items.length)] };
}
