import { PGlite } from '@electric-sql/pglite';
import { type PostgresStore, postgresStore } from 'genkit-chat-transport/postgres';
import pg from 'pg';

type Database = { query(sql: string, values?: unknown[]): Promise<{ rows: unknown[] }> };

declare global {
  var opened: { database: Database; store: PostgresStore } | undefined;
}

function openDatabase() {
  const { DATABASE_URL, CHATS_DIR, NEXT_PHASE, NODE_ENV } = process.env;
  // A build loads this module in several processes, and only one may open PGlite's folder. An unused pool opens nothing.
  if (DATABASE_URL || NEXT_PHASE === 'phase-production-build') {
    return new pg.Pool({ connectionString: DATABASE_URL, connectionTimeoutMillis: 5000 });
  }
  // Most hosts wipe the disk in a deploy, and the chats would go with it.
  if (NODE_ENV === 'production' && !CHATS_DIR) {
    throw new Error('Set DATABASE_URL. To try a production build on PGlite, set CHATS_DIR to a folder.');
  }
  return new PGlite(CHATS_DIR || '.chats');
}

// Next.js loads this module once for routes and again for pages.
if (!globalThis.opened) {
  const database = openDatabase();
  globalThis.opened = { database, store: postgresStore(database) };
}
export const { database, store } = globalThis.opened;
