import { PGlite } from '@electric-sql/pglite';
import { type PostgresStore, postgresStore } from 'genkit-chat-transport/postgres';
import pg from 'pg';

declare global {
  var chatStore: PostgresStore | undefined;
}

function openDatabase() {
  const { DATABASE_URL, CHATS_DIR = '.chats', NEXT_PHASE } = process.env;
  // A build loads this module in several processes, and only one may open PGlite's folder. An unused pool opens nothing.
  const usesPool = DATABASE_URL || NEXT_PHASE === 'phase-production-build';
  return usesPool
    ? new pg.Pool({ connectionString: DATABASE_URL, connectionTimeoutMillis: 5000 })
    : new PGlite(CHATS_DIR);
}

// Next.js loads this module once for routes and again for pages.
globalThis.chatStore ??= postgresStore(openDatabase());
export const store = globalThis.chatStore;
