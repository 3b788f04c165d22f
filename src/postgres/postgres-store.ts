import type { SessionStore, StreamManager } from 'genkit/beta';
import { CATALOG, type ChatListStore } from '../formats/chat-list';
import type { FileStore } from '../formats/files';
import { GenkitChatError } from '../genkit/errors';
import { NEEDS_PARENT, OWN_TURN_STORE, type OwnTurnStore } from '../server/store';
import { catalogOn, chatListOn } from './catalog';
import { Changes } from './changes';
import { type Database, type PGliteLike, pgliteDatabase } from './database';
import { filesOn } from './files';
import { PoolDatabase, type PoolLike } from './pool-database';
import { migrated } from './schema';
import { Snapshots } from './sessions';
import { PostgresStreams } from './streams';
import { PostgresTurns } from './turns';

/** A day. A timer that is set beyond 25 days fires at once. */
const MAX_TIMEOUT_MS = 86_400_000;

/** A Genkit session store with streams and a chat list, so that one database is all that several instances need. */
export interface PostgresStore<State = unknown> extends Required<SessionStore<State>>, ChatListStore {
  /** Lets any instance stream any turn. The chat server uses it by itself; on Genkit's own route, pass it to the handler. */
  streamManager: StreamManager;
  /** Keeps files in the database. Pass it as the chat server's `files`. */
  files: FileStore;
  /**
   * Finishes its writes, gives back its listening connection, and takes its `error` listener off the pool. It leaves
   * the pool or the PGlite open.
   */
  close(): Promise<void>;
}

/** The options of `postgresStore`. */
export interface PostgresStoreOptions {
  /**
   * Whether to keep one connection that hears of other instances' changes at once. With `false` the store only polls,
   * twice a second, which is all that works through a pooler.
   * @default true, unless the store finds that it is behind a pooler
   */
  listen?: boolean;
  /**
   * How long a statement may take on a `pg.Pool`, in milliseconds. Its connection is then thrown away. One that moves a
   * history or deletes a chat gets twelve times as long, and a migration has no limit.
   * @default 5,000
   */
  statementTimeoutMs?: number;
}

/**
 * Keeps chats in PostgreSQL. On first use it makes or migrates its own tables, whose names begin with `genkit_chat_`.
 *
 * @param db A `pg.Pool`, or a `PGlite` for one process with nothing to install.
 * @example
 * const store = postgresStore(new pg.Pool({ connectionString: process.env.DATABASE_URL }));
 * const chats = createChatServer({ store, authenticate });
 */
export function postgresStore<State = unknown>(
  db: PoolLike | PGliteLike,
  { listen = true, statementTimeoutMs = 5000 }: PostgresStoreOptions = {},
): PostgresStore<State> {
  const database = migrated(wrapDatabase(db, statementTimeoutMs));
  const changes = new Changes(database, { listen });
  const snapshots = new Snapshots<State>(database, changes);
  const streams = new PostgresStreams(database, changes);
  const catalog = catalogOn(database);
  const store: PostgresStore<State> = {
    getSnapshot: (lookup) => snapshots.get(lookup),
    saveSnapshot: (snapshotId, mutator, options = {}) => snapshots.save(snapshotId, mutator, NEEDS_PARENT in options),
    onSnapshotStateChange: (snapshotId, listener) => snapshots.watch(snapshotId, listener),
    streamManager: streams,
    files: filesOn(database.query, catalog),
    ...chatListOn(database, changes, catalog),
    async close() {
      await streams.settle();
      await changes.close();
      database.close();
    },
  };

  const turns = new PostgresTurns(database.query, changes);
  const bypassed = { getSnapshot: store.getSnapshot, saveSnapshot: store.saveSnapshot, recordChat: store.recordChat };
  const ownTurnStore: OwnTurnStore = (given) =>
    Object.entries(bypassed).every(([name, method]) => Reflect.get(given, name) === method) ? turns : undefined;
  return Object.assign(store, { [OWN_TURN_STORE]: ownTurnStore, [CATALOG]: catalog });
}

function wrapDatabase(db: PoolLike | PGliteLike, statementTimeoutMs: number): Database {
  if (!(statementTimeoutMs > 0 && statementTimeoutMs <= MAX_TIMEOUT_MS)) {
    throw new GenkitChatError(
      'INVALID_ARGUMENT',
      'The statementTimeoutMs option must be a positive number, a day at most.',
    );
  }
  const isObject = Object(db) === db;
  if (isObject && 'totalCount' in db) {
    return new PoolDatabase(db, statementTimeoutMs);
  }
  if (isObject && 'transaction' in db && 'listen' in db) {
    return pgliteDatabase(db);
  }
  throw new GenkitChatError('INVALID_ARGUMENT', 'postgresStore takes a pg.Pool or a PGlite.');
}
