// One interface over a `pg` pool and PGlite. Neither is imported.

import { GenkitChatError } from '../genkit/errors';
import { fieldsOf } from '../util/json';
import { ignore } from '../util/waiting';

/** Classes of SQLSTATE that pass: a lost connection, a deadlock, too few resources, a lock's timeout, a shutdown. */
const PASSING_STATES = /^(08|40|53|55P03|57|25P03|25006)/;

export interface Queryable {
  query(sql: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

/** How long a statement may take. `long` is for one whose work grows with a chat, and `unlimited` for a migration. */
export type Patience = 'usual' | 'long' | 'unlimited';

export type Query = <Row>(sql: string, values?: unknown[], patience?: Patience) => Promise<Row[]>;

export interface Database {
  query: Query;
  transaction<T>(work: (query: Query) => Promise<T>): Promise<T>;
  /** Gives the function that stops listening, or `undefined` if it cannot listen. */
  listen(
    channel: string,
    handlers: { onMessage(payload: string): void; onLost(): void },
  ): Promise<(() => unknown) | undefined>;
  close(): void;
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

export function queryOn(db: Queryable): Query {
  // Each caller names the columns that its statement selects.
  return async <Row>(sql: string, values?: unknown[]) => (await db.query(sql, values).catch(throwMapped)).rows as Row[];
}

/** The cause can name hosts and tables, and Genkit's own route sends an error's text to the browser. */
export function throwMapped(cause: unknown): never {
  const { severity, code } = fieldsOf(cause);
  const isPassing = severity === undefined || severity === 'FATAL' || PASSING_STATES.test(String(code));
  throw isPassing
    ? new GenkitChatError('UNAVAILABLE', 'The database cannot be reached.', { cause })
    : new GenkitChatError('INTERNAL', `The database refused a statement (SQLSTATE ${code}).`, { cause });
}

export function sqlStateOf(mapped: unknown): unknown {
  return fieldsOf(fieldsOf(mapped).cause).code;
}

/** As much of a `PGlite` as the store uses. */
export interface PGliteLike extends Queryable {
  transaction<T>(work: (transaction: Queryable) => Promise<T>): Promise<T>;
  listen(channel: string, onMessage: (payload: string) => void): Promise<() => Promise<void>>;
}

/** It runs in this process, so it has no connection that could go silent, and its statements need no deadline. */
export function pgliteDatabase(db: PGliteLike): Database {
  return {
    query: queryOn(db),
    transaction: (work) => db.transaction((transaction) => work(queryOn(transaction))),
    listen: (channel, { onMessage }) => db.listen(channel, onMessage),
    close: ignore,
  };
}
