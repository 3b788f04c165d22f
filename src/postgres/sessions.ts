import { randomUUID } from 'node:crypto';
import type { SessionSnapshot, SnapshotMutator } from 'genkit/beta';
import { readChatRecord } from '../formats/chat-record';
import { GenkitChatError } from '../genkit/errors';
import { copyAsJson } from '../util/json';
import { listWithTurn } from './catalog';
import type { Changes } from './changes';
import { type Database, type Query, toColumn } from './database';
import { rowsAreMissing, splitRow, takeApart, toState, toStretches, without } from './pieces';
import { type Lookup, putRow, type Row, readHashes, readItems, readRow, toRevision } from './rows';
import { SnapshotWatches } from './snapshot-watches';

const MAX_PENDING_REVISIONS = 10_000;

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
    const found = await this.read(this.database.query, snapshotId ? { snapshotId } : { chatId: sessionId ?? '' });
    return found?.snapshot;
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
    const current = exists ? await this.read(query, { snapshotId: givenId }) : undefined;
    const changed = mutator(current?.snapshot);
    if (!changed) {
      return undefined;
    }

    const snapshotId = givenId || changed.snapshotId || randomUUID();
    const snapshot = { ...changed, snapshotId };
    const chat = await lockChat(query, changed.sessionId ?? changed.state?.sessionId ?? '');
    if (!chat) {
      throw needsParent
        ? new ParentDeleted()
        : new GenkitChatError('NOT_FOUND', 'The chat has been deleted.', { reason: 'deleted' });
    }
    const { partOf } = readChatRecord(changed.state) ?? {};
    if (partOf !== undefined && !(await makePartOf(query, chat, partOf))) {
      throw new ParentDeleted();
    }
    const { parentId } = changed;
    const findRow = async (id: string | undefined) => (id ? (await readRow(query, { snapshotId: id })).row : undefined);
    // A mutator that was given no id may still name a snapshot that exists.
    const replaced = givenId ? current?.row : await findRow(changed.snapshotId);
    const nearest = replaced ?? (await findRow(parentId));
    // The chat server read the chat just before it was deleted, and this turn would bring it all back.
    const isTurn = needsParent || (changed.status === 'pending' && readChatRecord(changed.state));
    if (parentId && !nearest && isTurn) {
      throw new ParentDeleted();
    }

    const fields = (nearest?.chat === chat && splitRow(nearest.json).fields) || [];
    const stored = (await readHashes(query, chat, toStretches(fields)))?.pieces;
    const { json, heads, ...pieces } = takeApart(snapshot);
    const notification = this.changes.notificationFor(snapshotId);
    const write = { snapshotId, json, heads, added: without(pieces, stored), notification };
    const row = await putRow(query, write, chat, without(replaced && stored, pieces));
    if (!replaced) {
      await listWithTurn(query, chat, snapshot);
    }
    return row && { snapshot, revision: toRevision(row) };
  }

  /** A save between its two statements may drop pieces, and then it reads again. */
  private async read(
    query: Query,
    lookup: Lookup,
  ): Promise<{ row: Row; snapshot: SessionSnapshot<State> } | undefined> {
    for (let { row } = await readRow(query, lookup); row; ) {
      const { snapshot, fields } = splitRow(row.json);
      const lists = await readItems(query, row.chat, toStretches(fields ?? []));
      if (lists) {
        // It comes back as it went in.
        return {
          row,
          snapshot: { ...snapshot, ...(fields && { state: toState(fields, lists) }) } as SessionSnapshot<State>,
        };
      }
      const revision = toRevision(row);
      ({ row } = await readRow(query, lookup));
      if (row && toRevision(row) === revision) {
        throw rowsAreMissing();
      }
    }
    return undefined;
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

/** Gives the key of the chat's row, which it makes if need be, and locks. A deleted chat has none. */
async function lockChat(query: Query, sessionId: string): Promise<string | undefined> {
  const [row] = await query<{ key: string }>(
    `insert into genkit_chat_chats as old (id) values ($1)
    on conflict (id) do update set expires_at = null where not old.is_deleted returning key::text`,
    [toColumn(sessionId)],
  );
  return row?.key;
}

/** Makes a sub-agent's session part of a chat. Gives false if that chat has been deleted. */
async function makePartOf(query: Query, session: string, chatId: string): Promise<boolean> {
  const rows = await query(
    `update genkit_chat_chats as session set part_of = chat.key
    from (select key from genkit_chat_chats where id = $2 and not is_deleted for key share) as chat where session.key = $1 returning 1`,
    [session, toColumn(chatId)],
  );
  return rows.length > 0;
}
