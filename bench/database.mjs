// The server at DATABASE_URL, in a schema of its own, or else PGlite.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { PGlite } from '@electric-sql/pglite';
import pg from 'pg';

export const { DATABASE_URL } = process.env;
const schema = `bench_${randomBytes(4).toString('hex')}`;
export const db = DATABASE_URL
  ? new pg.Pool({ connectionString: DATABASE_URL, options: `-c search_path=${schema}`, max: 10 })
  : new PGlite();
await db.query(`create schema ${schema}`);
await db.query(`set search_path to ${schema}`);

/** Counts the statements that reach the database, their bytes, and the bytes of the values that come back. */
const sent = { statements: 0, bytes: 0, bytesRead: 0 };
let isCountingReads = false;
function counted(target) {
  const query = target.query.bind(target);
  target.query = async (sql, values, ...rest) => {
    sent.statements++;
    sent.bytes += Buffer.byteLength(sql + JSON.stringify(values ?? []));
    const result = await query(sql, values, ...rest);
    for (const value of isCountingReads ? (result?.rows ?? []).flatMap(Object.values) : []) {
      sent.bytesRead += Buffer.byteLength(value instanceof Uint8Array ? value : String(value ?? ''));
    }
    return result;
  };
  return target;
}
if (DATABASE_URL) {
  const seen = new WeakSet();
  db.on('acquire', (client) => seen.has(client) || seen.add(counted(client)));
} else {
  const transaction = db.transaction.bind(counted(db));
  db.transaction = (work) => transaction((inner) => work(counted(inner)));
}
export async function sentBy(work) {
  await sleep(300);
  Object.assign(sent, { statements: 0, bytes: 0, bytesRead: 0 });
  isCountingReads = true;
  await work();
  await sleep(100);
  isCountingReads = false;
  return { ...sent };
}

export async function dropDatabase() {
  await db.query(`drop schema ${schema} cascade`);
  await (DATABASE_URL ? db.end() : db.close());
}

// A side of a comparison has no end of its own.
process.once('disconnect', () => db.query(`drop schema ${schema} cascade`).finally(() => process.exit()));
