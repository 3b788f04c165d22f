// The tables. Users have data in them, so a released migration never changes what it makes: see docs/formats.md.

import { GenkitChatError } from '../genkit/errors';
import { type Database, type Query, sqlStateOf } from './database';

/** Shorter than PostgreSQL's wait before it looks for a deadlock, so that a migration yields and no turn fails. */
const LOCK_TIMEOUT_MS = 300;
const LOCK_NOT_AVAILABLE = '55P03';
const MAX_ATTEMPTS = 10;

/** The statements that lead from each version to the next. A release refuses a version that it does not know. */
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
  // Release 0.3 has run these without raising the version, so each leaves alone what is there.
  [
    'drop table if exists genkit_chat_additions',
    ...['schema', 'chats', 'snapshots', 'links', 'items', 'streams', 'stream_batches'].flatMap(closedToSupabase),
    // A sub-agent's session is deleted with its chat.
    'alter table genkit_chat_chats add if not exists part_of bigint references genkit_chat_chats on delete cascade',
    'create index if not exists genkit_chat_chats_by_whole on genkit_chat_chats (part_of) where part_of is not null',
    `create table if not exists genkit_chat_files (
      chat bigint not null references genkit_chat_chats on delete cascade,
      id text not null,
      media_type text not null,
      filename text,
      bytes bytea not null,
      primary key (chat, id)
    )`,
    // Most files are compressed already.
    'alter table genkit_chat_files alter bytes set storage external',
    ...closedToSupabase('files'),
    "alter table genkit_chat_chats add if not exists metadata jsonb not null default '{}'",
    'create index if not exists genkit_chat_chats_by_metadata on genkit_chat_chats using gin (metadata jsonb_path_ops)',
    'create index if not exists genkit_chat_chats_by_time on genkit_chat_chats (updated_at, key)',
    // Both only help to find a snapshot. Its JSON says how it stands.
    'alter table genkit_chat_snapshots add if not exists is_running boolean, add if not exists request_id text',
    'create index if not exists genkit_chat_snapshots_running on genkit_chat_snapshots (key) where is_running',
    'create index if not exists genkit_chat_snapshots_by_request on genkit_chat_snapshots (chat, request_id) where request_id is not null',
  ],
  [
    'alter table genkit_chat_streams add is_followed boolean not null default false',
    'alter table genkit_chat_chats add is_deleted boolean not null default false',
    // Set on a row that was made for a first question's files, until its turn is stored.
    'alter table genkit_chat_chats add expires_at timestamptz',
    'create index genkit_chat_chats_by_expiry on genkit_chat_chats (expires_at) where expires_at is not null',
  ],
  // So that a list need not read the JSON, which may hold a large body. It is unset where only that can tell.
  ['alter table genkit_chat_snapshots add closed_as text'],
];

/** Supabase grants every table in `public` to the two roles that its public key acts as. */
function closedToSupabase(table: string): string[] {
  return [
    `alter table genkit_chat_${table} enable row level security`,
    `drop policy if exists genkit_chat_server_only on genkit_chat_${table}`,
    `create policy genkit_chat_server_only on genkit_chat_${table} using (current_user not in ('anon', 'authenticated'))`,
  ];
}

/** The same database, whose first use brings the tables up to date. A failed attempt is made again by the next use. */
export function migrated(database: Database): Database {
  let migrating: Promise<void> | undefined;

  function ready(): Promise<void> {
    migrating ??= bringUpToDate(database).catch((error: unknown) => {
      migrating = undefined;
      throw error;
    });
    return migrating;
  }

  return {
    query: (...statement) => ready().then(() => database.query(...statement)),
    transaction: (work) => ready().then(() => database.transaction(work)),
    listen: (channel, handlers) => database.listen(channel, handlers),
    close: () => database.close(),
  };
}

async function bringUpToDate(database: Database): Promise<void> {
  for (let attempt = 1; (await statementsDue(database.query)).length > 0; attempt++) {
    try {
      return await database.transaction((query) => migrate((sql, values) => query(sql, values, 'unlimited')));
    } catch (error) {
      if (sqlStateOf(error) !== LOCK_NOT_AVAILABLE || attempt === MAX_ATTEMPTS) {
        throw error;
      }
    }
  }
}

async function migrate(query: Query): Promise<void> {
  // Instances that start together take turns.
  await query("select pg_advisory_xact_lock(hashtextextended('genkit_chat_schema', 0))");
  await query(`set local lock_timeout = ${LOCK_TIMEOUT_MS}`);
  for (const statement of await statementsDue(query)) {
    await query(statement);
  }
}

async function statementsDue(query: Query): Promise<string[]> {
  const version = await readVersion(query);
  if (version > MIGRATIONS.length) {
    const text = `The genkit_chat tables have version ${version}, and this release knows ${MIGRATIONS.length}. Upgrade genkit-chat-transport.`;
    throw new GenkitChatError('FAILED_PRECONDITION', text);
  }
  const due = MIGRATIONS.slice(version).flat();
  return due.length > 0 ? [...due, `insert into genkit_chat_schema values (${MIGRATIONS.length})`] : [];
}

async function readVersion(query: Query): Promise<number> {
  // Not `to_regclass`, whose cache may not know yet of the tables that another instance has just made.
  const tables = await query(
    "select 1 from pg_tables where tablename = 'genkit_chat_schema' and schemaname = any(current_schemas(false))",
  );
  const [row] = tables.length > 0 ? await query<{ max: number }>('select max(version) from genkit_chat_schema') : [];
  return row?.max ?? 0;
}
