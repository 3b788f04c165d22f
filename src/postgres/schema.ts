// The tables. Users have data in them, so a released migration never changes: see docs/formats.md.
import { GenkitChatError } from '../genkit/genkit-chat-error';
import type { Database, Query } from './database';

/** The statements that lead from each version to the next. */
const MIGRATIONS: string[][] = [
  [
    'create table genkit_chat_schema (version integer primary key)',
    `create table genkit_chat_chats (
      key bigint generated always as identity primary key,
      id text not null unique,
      owner text,
      agent text,
      title text,
      name text,
      updated_at timestamptz not null default clock_timestamp()
    )`,
    'create index genkit_chat_chats_by_owner on genkit_chat_chats (owner, updated_at, key) where owner is not null',
    `create table genkit_chat_snapshots (
      key bigint generated always as identity,
      chat bigint not null references genkit_chat_chats on delete cascade,
      revision integer not null default 1,
      id text not null unique,
      heads uuid[] not null,
      json text not null,
      primary key (chat, key)
    )`,
    `create table genkit_chat_links (
      chat bigint not null references genkit_chat_chats on delete cascade,
      written_by bigint,
      hash uuid not null,
      previous uuid,
      item uuid not null,
      primary key (chat, hash)
    )`,
    `create table genkit_chat_items (
      chat bigint not null references genkit_chat_chats on delete cascade,
      written_by bigint,
      hash uuid not null,
      json text not null,
      primary key (chat, hash)
    )`,
    `create table genkit_chat_streams (
      key bigint generated always as identity primary key,
      id text not null unique,
      chat bigint references genkit_chat_chats on delete cascade,
      expires_at timestamptz not null
    )`,
    'create index genkit_chat_streams_by_chat on genkit_chat_streams (chat)',
    'create index genkit_chat_streams_by_expiry on genkit_chat_streams (expires_at)',
    `create table genkit_chat_stream_batches (
      stream bigint not null references genkit_chat_streams on delete cascade,
      position integer not null,
      json text not null,
      primary key (stream, position)
    )`,
  ],
];

/** The same database, whose first use brings the tables up to date. A failed attempt is made again by the next use. */
export function migrated(database: Database): Database {
  let migrating: Promise<void> | undefined;

  function ready(): Promise<void> {
    migrating ??= database.transaction(migrate).catch((error: unknown) => {
      migrating = undefined;
      throw error;
    });
    return migrating;
  }

  return {
    ...database,
    query: (sql, values) => ready().then(() => database.query(sql, values)),
    transaction: (work) => ready().then(() => database.transaction(work)),
  };
}

async function migrate(query: Query): Promise<void> {
  // Instances that start together take turns.
  await query("select pg_advisory_xact_lock(hashtextextended('genkit_chat_schema', 0))");
  const version = await versionOf(query);
  if (version > MIGRATIONS.length) {
    const text = `The genkit_chat tables have version ${version}, and this release knows ${MIGRATIONS.length}. Upgrade genkit-chat-transport.`;
    throw new GenkitChatError('FAILED_PRECONDITION', text);
  }
  if (version === MIGRATIONS.length) {
    return;
  }
  for (const statement of MIGRATIONS.slice(version).flat()) {
    await query(statement);
  }
  await query('insert into genkit_chat_schema values ($1)', [MIGRATIONS.length]);
}

async function versionOf(query: Query): Promise<number> {
  // Not `to_regclass`, whose cache may not know yet of the tables that another instance has just made.
  const tables = await query(
    "select 1 from pg_tables where tablename = 'genkit_chat_schema' and schemaname = any(current_schemas(false))",
  );
  if (tables.length === 0) {
    return 0;
  }
  const [row] = await query<{ version: number }>('select max(version) as version from genkit_chat_schema');
  return row?.version ?? 0;
}
