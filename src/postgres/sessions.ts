import { randomUUID } from 'node:crypto';
import type { SessionSnapshot, SnapshotMutator } from 'genkit/beta';
import { readChatRecord } from '../formats/chat-record';
import { GenkitChatError } from '../genkit/errors';
import { copyAsJson } from '../util/json';
import { listWithTurn } from './catalog';
import type { Changes } from './changes';
import { type Database, type Query, toColumn } from './database';
import { noPieces, type Pieces, putTogether, takeApart, without } from './pieces';
import { SnapshotWatches } from './snapshot-watches';

const MAX_PENDING_REVISIONS = 10_000;
export const BY_ID = 'select * from genkit_chat_snapshots where id = $1';

type Listener<State> = (snapshot: SessionSnapshot<State>) => void;

/** Rolls a save back. */
class ParentDeleted extends Error {}

/** Genkit's `SessionStore` on the tables. */
export class Snapshots<State> {
  private readonly watches: SnapshotWatches<SessionSnapshot<State>>;
  /** Of the pending snapshots that were saved here, oldest first. A watch that begins from one notices an early delete. */
  private readonly pendingRevisions = new Map<string, string>();

  constructor(
    private readonly database: Database,
    private readonly changes: Changes,
  ) {
    this.watches = new SnapshotWatches(database.query, changes, async (snapshotId) => {
      // A deleted snapshot is reported as aborted, which is how Genkit tells a turn to end.
      return (await this.get({ snapshotId })) ?? { snapshotId, createdAt: new Date().toISOString(), status: 'aborted' };
    });
  }

  async get({
    snapshotId,
    sessionId,
  }: {
    snapshotId?: string;
    sessionId?: string;
  }): Promise<SessionSnapshot<State> | undefined> {
    if (Boolean(snapshotId) === Boolean(sessionId)) {
      throw new GenkitChatError('INVALID_ARGUMENT', 'getSnapshot takes either a snapshotId or a sessionId.');
    }
    const row = await readSnapshotRow(
      this.database.query,
      snapshotId ? { snapshotId } : { sessionId: sessionId ?? '' },
      'whole',
    );
    return row && this.toSnapshot(row);
  }

  async save(
    givenId: string | undefined,
    mutator: SnapshotMutator<State>,
    needsParent: boolean,
  ): Promise<string | null> {
    const saved = await this.database
      .transaction((query) => this.saveIn(query, givenId, mutator, needsParent))
      .catch((error: unknown) => {
        if (error instanceof ParentDeleted) {
          return undefined;
        }
        throw error;
      });
    if (!saved) {
      return null;
    }
    const { snapshot, revision } = saved;
    this.rememberRevision(snapshot, revision);
    this.watches.noteWrite(snapshot.snapshotId, revision, () => copyAsJson(snapshot));
    return snapshot.snapshotId;
  }

  watch(snapshotId: string, listener: Listener<State>): () => void {
    return this.watches.watch(snapshotId, this.pendingRevisions.get(snapshotId), listener);
  }

  private async saveIn(
    query: Query,
    givenId: string | undefined,
    mutator: SnapshotMutator<State>,
    needsParent: boolean,
  ) {
    const exists = givenId && (await lockSnapshot(query, givenId)).exists;
    const current = exists ? await readSnapshotRow(query, { snapshotId: givenId }, 'whole') : undefined;
    const changed = mutator(current && this.toSnapshot(current));
    if (!changed) {
      return undefined;
    }

    const snapshotId = givenId || changed.snapshotId || randomUUID();
    const snapshot = { ...changed, snapshotId };
    const chat = await lockChat(query, changed.sessionId ?? changed.state?.sessionId ?? '');
    const { partOf } = readChatRecord(changed.state) ?? {};
    if (partOf !== undefined && !(await makePartOf(query, chat, partOf))) {
      throw new ParentDeleted();
    }
    const { parentId } = changed;
    const readHashes = (id: string | undefined) =>
      id ? readSnapshotRow(query, { snapshotId: id }, 'hashes-only') : undefined;
    // A mutator that was given no id may still name a snapshot that exists.
    const replaced = givenId ? current : await readHashes(changed.snapshotId);
    const nearest = replaced ?? (await readHashes(parentId));
    // The chat server read the chat just before it was deleted, and this turn would bring it all back.
    const isTurn = needsParent || (changed.status === 'pending' && readChatRecord(changed.state));
    if (parentId && !nearest && isTurn) {
      throw new ParentDeleted();
    }

    const stored = nearest?.chat === chat ? nearest : undefined;
    const { json, heads, ...pieces } = takeApart(snapshot);
    const dropped = without(replaced && stored, pieces);
    const revision = await writeSnapshotRow(query, {
      snapshotId,
      chat,
      json,
      heads,
      added: without(pieces, stored),
      dropped,
    });
    // Nobody waits on a snapshot that did not exist.
    await (replaced ? this.changes.notify(query, snapshotId) : listWithTurn(query, chat, snapshot));
    return { snapshot, revision };
  }

  private rememberRevision({ snapshotId, status }: SessionSnapshot<State>, revision: string): void {
    const { pendingRevisions } = this;
    pendingRevisions.delete(snapshotId);
    if (status === 'pending') {
      pendingRevisions.set(snapshotId, revision);
    }
    // Those that were deleted, or closed elsewhere, would stay for good.
    if (pendingRevisions.size > MAX_PENDING_REVISIONS) {
      const [oldest = ''] = pendingRevisions.keys();
      pendingRevisions.delete(oldest);
    }
  }

  private toSnapshot(row: SnapshotRow): SessionSnapshot<State> {
    // It comes back as it went in.
    return putTogether(row.json, row) as SessionSnapshot<State>;
  }
}

interface SnapshotRow extends Pieces {
  chat: string;
  json: string;
}
/** The latest is the one created last, by no machine's clock. */
export const BY_SESSION = `
  select * from genkit_chat_snapshots where chat = (select key from genkit_chat_chats where id = $1)
  order by key desc limit 1`;

/** One statement, however long the chat. With `hashes-only`, the items come back empty. */
async function readSnapshotRow(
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
async function lockSnapshot(query: Query, snapshotId: string): Promise<{ exists: boolean }> {
  const id = toColumn(snapshotId);
  await query('select pg_advisory_xact_lock(hashtextextended($1, 0))', [id]);
  const chats = await query(
    'select 1 from genkit_chat_chats where key = (select chat from genkit_chat_snapshots where id = $1) for update',
    [id],
  );
  return { exists: chats.length > 0 };
}

/** Gives the key of the chat's row, which it makes if need be, and locks. */
async function lockChat(query: Query, sessionId: string): Promise<string> {
  const [row] = await query<{ key: string }>(
    'insert into genkit_chat_chats (id) values ($1) on conflict (id) do update set name = genkit_chat_chats.name returning key::text',
    [toColumn(sessionId)],
  );
  return row?.key ?? '';
}

/** Makes a sub-agent's session part of a chat. Gives false if that chat has been deleted. */
async function makePartOf(query: Query, session: string, chatId: string): Promise<boolean> {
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
async function writeSnapshotRow(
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
