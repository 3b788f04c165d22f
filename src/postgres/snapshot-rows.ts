// The statements that read and write snapshots.
import { type Query, toColumn } from './database';
import { noPieces, type Pieces } from './snapshot-parts';

export interface SnapshotRow extends Pieces {
  chat: string;
  json: string;
}

export const BY_ID = 'select * from genkit_chat_snapshots where id = $1';
/** The latest is the one created last, by no machine's clock. */
export const BY_SESSION = `
  select * from genkit_chat_snapshots where chat = (select key from genkit_chat_chats where id = $1)
  order by key desc limit 1`;

/** One statement, however long the chat. With `hashes-only`, the items come back empty. */
export async function readSnapshotRow(
  query: Query,
  lookup: { snapshotId: string } | { sessionId: string },
  content: 'whole' | 'hashes-only',
): Promise<SnapshotRow | undefined> {
  const [select, id] = 'snapshotId' in lookup ? [BY_ID, lookup.snapshotId] : [BY_SESSION, lookup.sessionId];
  // Each `limit 1` keeps the planner to one look in the index for a link, whatever its statistics say.
  const rows = await query<{
    chat: string | null;
    hash: string;
    previous: string | null;
    item: string;
    json: string | null;
  }>(
    `with recursive snapshot as (${select}),
    chain as (
      select link.* from snapshot, unnest(heads) as head,
        lateral (select * from genkit_chat_links where chat = snapshot.chat and hash = head limit 1) as link
      union all
      select link.* from chain,
        lateral (select * from genkit_chat_links where chat = chain.chat and hash = chain.previous limit 1) as link
    )
    select chat::text, null::uuid as hash, null::uuid as previous, null::uuid as item, json from snapshot
    union all
    select null, hash, previous, item,
      case when $2 then (select json from genkit_chat_items where chat = chain.chat and hash = chain.item) else '' end
    from chain`,
    [toColumn(id), content === 'whole'],
    'long',
  );
  const pieces = noPieces();
  for (const { hash, previous, item, json } of rows.filter(({ chat }) => chat === null)) {
    pieces.links.set(hash, { previous, item });
    if (json !== null) {
      pieces.items.set(item, json);
    }
  }
  const { chat, json } = rows.find((row) => row.chat !== null) ?? {};
  return chat && json ? { ...pieces, chat, json } : undefined;
}

/** Locks a snapshot's id until the transaction ends. If it exists, so is its chat, which keeps a delete from coming between. */
export async function lockSnapshot(query: Query, snapshotId: string): Promise<{ exists: boolean }> {
  const id = toColumn(snapshotId);
  await query('select pg_advisory_xact_lock(hashtextextended($1, 0))', [id]);
  const chats = await query(
    'select 1 from genkit_chat_chats where key = (select chat from genkit_chat_snapshots where id = $1) for update',
    [id],
  );
  return { exists: chats.length > 0 };
}

/** Gives the key of the chat's row, which it makes if need be, and locks. */
export async function lockChat(query: Query, sessionId: string): Promise<string> {
  const [row] = await query<{ key: string }>(
    'insert into genkit_chat_chats (id) values ($1) on conflict (id) do update set name = genkit_chat_chats.name returning key::text',
    [toColumn(sessionId)],
  );
  return row?.key ?? '';
}

/** Makes a sub-agent's session part of a chat. Gives false if that chat has been deleted. */
export async function makePartOf(query: Query, session: string, chatId: string): Promise<boolean> {
  const rows = await query(
    `update genkit_chat_chats as session set part_of = chat.key
    from (select key from genkit_chat_chats where id = $2 for key share) as chat where session.key = $1 returning 1`,
    [session, toColumn(chatId)],
  );
  return rows.length > 0;
}

interface SnapshotWrite {
  snapshotId: string;
  chat: string;
  json: string;
  heads: string[];
  /** Those that the chat may lack. */
  added: Pieces;
  /** Those that this snapshot had, and has no longer. */
  dropped: Pieces;
}

/**
 * Gives the snapshot's new revision. A dropped piece, such as an earlier draft, is deleted if only this snapshot can use
 * it: no other has written it as well, and none has been created since.
 */
export async function writeSnapshotRow(
  query: Query,
  { snapshotId, chat, json, heads, added, dropped }: SnapshotWrite,
): Promise<string> {
  const links = [...added.links.values()];
  const [row] = await query<{ revision: string }>(
    `with snapshot as (
      insert into genkit_chat_snapshots as old (id, chat, json, heads) values ($1, $2, $3, $4)
      on conflict (id) do update set chat = $2, json = $3, heads = $4, revision = old.revision + 1
      returning key, revision
    ), newest as (
      select key from snapshot where not exists (select from genkit_chat_snapshots where chat = $2 and key > snapshot.key)
    ), added_items as (
      insert into genkit_chat_items as old (chat, written_by, hash, json)
      select $2, key, hash, json from snapshot, unnest($5::uuid[], $6::text[]) as item (hash, json)
      on conflict (chat, hash) do update set written_by = null where old.written_by <> excluded.written_by
    ), added_links as (
      insert into genkit_chat_links as old (chat, written_by, hash, previous, item)
      select $2, key, hash, previous, item from snapshot, unnest($7::uuid[], $8::uuid[], $9::uuid[]) as link (hash, previous, item)
      on conflict (chat, hash) do update set written_by = null where old.written_by <> excluded.written_by
    ), dropped_items as (
      delete from genkit_chat_items where chat = $2 and hash = any($10::uuid[]) and written_by = (select key from newest)
    ), dropped_links as (
      delete from genkit_chat_links where chat = $2 and hash = any($11::uuid[]) and written_by = (select key from newest)
    )
    select key || '.' || revision as revision from snapshot`,
    [
      ...[toColumn(snapshotId), chat, json, heads],
      ...[[...added.items.keys()], [...added.items.values()]],
      ...[[...added.links.keys()], links.map(({ previous }) => previous), links.map(({ item }) => item)],
      ...[[...dropped.items.keys()], [...dropped.links.keys()]],
    ],
  );
  return row?.revision ?? '';
}

/** The revision of each of these snapshots that exists, by its id as a column holds it. */
export async function readRevisions(query: Query, snapshotIds: string[]): Promise<Map<string, string>> {
  const rows = await query<{ id: string; revision: string }>(
    "select id, key || '.' || revision as revision from genkit_chat_snapshots where id = any($1::text[])",
    [snapshotIds.map(toColumn)],
  );
  return new Map(rows.map(({ id, revision }) => [id, revision]));
}
