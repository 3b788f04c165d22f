import { randomUUID } from 'node:crypto';
import type { SessionSnapshot, SnapshotMutator } from 'genkit/beta';
import { readChatRecord } from '../formats/chat-record';
import { GenkitChatError } from '../genkit/genkit-chat-error';
import { copyAsJson } from '../util/json';
import type { Changes } from './changes';
import { listWithTurn } from './chat-list';
import type { Database, Query } from './database';
import { putTogether, takeApart, without } from './snapshot-parts';
import {
  lockChat,
  lockSnapshot,
  makePartOf,
  readSnapshotRow,
  type SnapshotRow,
  writeSnapshotRow,
} from './snapshot-rows';
import { SnapshotWatches } from './snapshot-watches';

type Listener<State> = (snapshot: SessionSnapshot<State>) => void;

const MAX_PENDING_REVISIONS = 10_000;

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
