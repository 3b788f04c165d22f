// One interface over a `pg` pool and PGlite. Neither is imported.
import { GenkitChatError } from '../genkit/genkit-chat-error';
import { fieldsOf } from '../util/json';
import { ignore } from '../util/waiting';

interface Queryable {
  query(sql: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

interface PoolClient extends Queryable {
  on(event: 'error' | 'end', listener: () => void): unknown;
  on(event: 'notification', listener: (message: { payload?: string }) => void): unknown;
  off(event: 'error', listener: () => void): unknown;
  release(destroy?: boolean): void;
}

/** As much of a `pg.Pool` as the store uses. */
export interface PoolLike extends Queryable {
  readonly totalCount: number;
  readonly options?: { max?: number };
  connect(): Promise<PoolClient>;
  on(event: 'error', listener: () => void): unknown;
  on(event: 'acquire', listener: (client: PoolClient) => void): unknown;
  off(event: 'error', listener: () => void): unknown;
  off(event: 'acquire', listener: (client: PoolClient) => void): unknown;
}

/** As much of a `PGlite` as the store uses. */
export interface PGliteLike extends Queryable {
  transaction<T>(work: (transaction: Queryable) => Promise<T>): Promise<T>;
  listen(channel: string, onMessage: (payload: string) => void): Promise<() => Promise<void>>;
}

export type Query = <Row>(sql: string, values?: unknown[]) => Promise<Row[]>;

export interface Database {
  query: Query;
  transaction<T>(work: (query: Query) => Promise<T>): Promise<T>;
  /** Gives the function that stops listening, or `undefined` if there is no connection to spare. */
  listen(
    channel: string,
    handlers: { onMessage(payload: string): void; onLost(): void },
  ): Promise<(() => unknown) | undefined>;
  close(): void;
}

export function databaseOf(db: PoolLike | PGliteLike): Database {
  const isObject = Object(db) === db;
  if (isObject && 'totalCount' in db) {
    return poolDatabase(db);
  }
  if (isObject && 'transaction' in db && 'listen' in db) {
    return pgliteDatabase(db);
  }
  throw new GenkitChatError('INVALID_ARGUMENT', 'postgresStore takes a pg.Pool or a PGlite.');
}

/** Text as a column holds it: PostgreSQL refuses NUL, and half a surrogate pair would be replaced. PGlite drops a leading BOM. */
export function toColumn(text: string): string {
  return JSON.stringify(text)
    .slice(1, -1)
    .replace(/^\ufeff/, '\\ufeff');
}

export function fromColumn(column: string): string {
  return JSON.parse(`"${column}"`);
}

function pgliteDatabase(db: PGliteLike): Database {
  return {
    query: queryOn(db),
    transaction: (work) => db.transaction((transaction) => work(queryOn(transaction))),
    listen: (channel, { onMessage }) => db.listen(channel, onMessage),
    close: ignore,
  };
}

/** How many connections of a pool listen, for all the stores on it. */
const listeningCounts = new WeakMap<PoolLike, number>();

function poolDatabase(pool: PoolLike): Database {
  // A connection that dies with no `error` listener crashes the process. Its queries fail by themselves.
  const onError = () => {};
  pool.on('error', onError);
  // Not after `await pool.connect()`: a connection's first word and its last can come in one packet.
  const onAcquire = (client: PoolClient) => {
    client.off('error', ignore);
    client.on('error', ignore);
  };
  pool.on('acquire', onAcquire);

  const connect = () => pool.connect().catch(throwMapped);
  const countListening = (change: number) => listeningCounts.set(pool, (listeningCounts.get(pool) ?? 0) + change);

  return {
    query: queryOn(pool),

    async transaction(work) {
      const client = await connect();
      const query = queryOn(client);
      let isBroken = false;
      try {
        // The time limit frees the locks of an instance that froze or was cut off.
        await query('begin isolation level read committed; set local idle_in_transaction_session_timeout = 15000');
        const result = await work(query);
        await query('commit');
        return result;
      } catch (error) {
        await query('rollback').catch(() => {
          isBroken = true;
        });
        throw error;
      } finally {
        client.release(isBroken);
      }
    },

    async listen(channel, { onMessage, onLost }) {
      // One connection is always left for statements.
      if ((pool.options?.max ?? Infinity) - (listeningCounts.get(pool) ?? 0) < 2) {
        return undefined;
      }
      countListening(1);
      const client = await connect().catch((error: unknown) => {
        countListening(-1);
        throw error;
      });
      client.on('notification', ({ payload = '' }) => onMessage(payload));
      client.on('error', onLost);
      // It is destroyed, so that no other user of the pool gets a connection that listens.
      const hangUp = () => {
        countListening(-1);
        client.release(true);
      };
      await client.query(`listen ${channel}`).catch((error: unknown) => {
        hangUp();
        throw error;
      });
      return hangUp;
    },

    close() {
      pool.off('error', onError);
      pool.off('acquire', onAcquire);
    },
  };
}

function queryOn(db: Queryable): Query {
  // Each caller names the columns that its statement selects.
  return async <Row>(sql: string, values?: unknown[]) => (await db.query(sql, values).catch(throwMapped)).rows as Row[];
}

/** Classes of SQLSTATE that pass: a lost connection, a deadlock, too few resources, a shutdown. */
const PASSING_STATES = /^(08|40|53|57|25P03|25006)/;

/** The cause can name hosts and tables, and Genkit's own route sends an error's text to the browser. */
function throwMapped(cause: unknown): never {
  const { severity, code } = fieldsOf(cause);
  const isPassing = severity === undefined || severity === 'FATAL' || PASSING_STATES.test(String(code));
  throw isPassing
    ? new GenkitChatError('UNAVAILABLE', 'The database cannot be reached.', { cause })
    : new GenkitChatError('INTERNAL', `The database refused a statement (SQLSTATE ${code}).`, { cause });
}
