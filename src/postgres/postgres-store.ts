import type { SessionStore, StreamManager } from 'genkit/beta';
import type { ChatListStore } from '../formats/chat-list-store';
import { Changes } from './changes';
import { chatListOn } from './chat-list';
import { databaseOf, type PGliteLike, type PoolLike } from './database';
import { migrated } from './schema';
import { Snapshots } from './snapshots';
import { Streams } from './streams';

/** A Genkit session store with streams and a chat list, so that one database is all that several instances need. */
export interface PostgresStore<State = unknown> extends Required<SessionStore<State>>, ChatListStore {
  /** Lets any instance stream any turn. The chat server uses it by itself; on Genkit's own route, pass it to the handler. */
  streamManager: StreamManager;
  /** Finishes its writes and gives back its listening connection. It leaves the pool or the PGlite open. */
  close(): Promise<void>;
}

/**
 * Keeps chats in PostgreSQL. On first use it makes or migrates its own tables, whose names begin with `genkit_chat_`.
 *
 * @param db A `pg.Pool`, or a `PGlite` for one process with nothing to install.
 * @example
 * const store = postgresStore(new pg.Pool({ connectionString: process.env.DATABASE_URL }));
 * const chats = createChatServer({ store, authenticate });
 */
export function postgresStore<State = unknown>(db: PoolLike | PGliteLike): PostgresStore<State> {
  const database = migrated(databaseOf(db));
  const changes = new Changes(database);
  const snapshots = new Snapshots<State>(database, changes);
  const streams = new Streams(database, changes);
  return {
    getSnapshot: (lookup) => snapshots.get(lookup),
    saveSnapshot: (snapshotId, mutator) => snapshots.save(snapshotId, mutator),
    onSnapshotStateChange: (snapshotId, listener) => snapshots.watch(snapshotId, listener),
    streamManager: streams,
    ...chatListOn(database, changes),
    async close() {
      await streams.settle();
      await changes.close();
      database.close();
    },
  };
}
