import { ignore } from '../util/waiting';
import { type Database, type Queryable, queryOn } from './database';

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
