import { randomUUID } from 'node:crypto';
import type { SessionSnapshot, SnapshotMutator } from 'genkit/beta';
import { chatRecordOf } from '../formats/chat-record';
import { GenkitChatError } from '../genkit/genkit-chat-error';
import { copyAsJson } from '../util/json';
import { type Changes, callListener } from './changes';
import { listWithTurn } from './chat-list';
import { type Database, type Query, toColumn } from './database';
import { type Pieces, putTogether, takeApart } from './snapshot-parts';
import {
  lockChat,
  lockSnapshot,
  readRevisions,
  readSnapshotRow,
  type SnapshotRow,
  writeSnapshotRow,
} from './snapshot-rows';

type Listener<State> = (snapshot: SessionSnapshot<State>) => void;

interface Watch<State> {
  listeners: Set<Listener<State>>;
  revision?: string;
}

const MAX_PENDING_REVISIONS = 10_000;

/** Rolls a save back. */
class ParentDeleted extends Error {}

/** Genkit's `SessionStore` on the tables. */
export class Snapshots<State> {
  private readonly watches = new Map<string, Watch<State>>();
  /** Of the pending snapshots that were saved here, oldest first. A watch that begins from one notices an early delete. */
  private readonly pendingRevisions = new Map<string, string>();

  constructor(
    private readonly database: Database,
    private readonly changes: Changes,
  ) {}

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
    return row && this.snapshotOf(row);
  }

  async save(givenId: string | undefined, mutator: SnapshotMutator<State>): Promise<string | null> {
    const saved = await this.database
      .transaction((query) => this.saveIn(query, givenId, mutator))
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
    if (this.watches.has(snapshot.snapshotId)) {
      this.announce(copyAsJson(snapshot), revision);
    }
    return snapshot.snapshotId;
  }

  watch(snapshotId: string, listener: Listener<State>): () => void {
    const watch = this.watches.get(snapshotId) ?? {
      listeners: new Set(),
      revision: this.pendingRevisions.get(snapshotId),
    };
    this.watches.set(snapshotId, watch);
    watch.listeners.add(listener);
    const stopPolling = this.changes.watch(snapshotId, this.poll);
    return () => {
      stopPolling();
      if (watch.listeners.delete(listener) && watch.listeners.size === 0) {
        this.watches.delete(snapshotId);
      }
    };
  }

  private async saveIn(query: Query, givenId: string | undefined, mutator: SnapshotMutator<State>) {
    const exists = givenId && (await lockSnapshot(query, givenId)).exists;
    const current = exists ? await readSnapshotRow(query, { snapshotId: givenId }, 'whole') : undefined;
    const changed = mutator(current && this.snapshotOf(current));
    if (!changed) {
      return undefined;
    }

    const snapshotId = givenId || changed.snapshotId || randomUUID();
    const snapshot = { ...changed, snapshotId };
    const chat = await lockChat(query, changed.sessionId ?? changed.state?.sessionId ?? '');
    const { parentId } = changed;
    const hashesOf = (id: string | undefined) =>
      id ? readSnapshotRow(query, { snapshotId: id }, 'hashes-only') : undefined;
    // A mutator that was given no id may still name a snapshot that exists.
    const replaced = givenId ? current : await hashesOf(changed.snapshotId);
    const nearest = replaced ?? (await hashesOf(parentId));
    // The chat server read the chat just before it was deleted, and this turn would bring it all back.
    if (parentId && !nearest && changed.status === 'pending' && chatRecordOf(changed.state)) {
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

  /** One statement tells which of all the watched snapshots have changed. */
  private readonly poll = async (): Promise<void> => {
    const watched = [...this.watches].map(([snapshotId, { revision }]) => ({ snapshotId, known: revision }));
    const revisions = await readRevisions(
      this.database.query,
      watched.map(({ snapshotId }) => snapshotId),
    );
    for (const { snapshotId, known } of watched) {
      const revision = revisions.get(toColumn(snapshotId));
      if (revision === known) {
        continue;
      }
      // A deleted snapshot is reported as aborted, which is how Genkit tells a turn to end.
      const snapshot = (await this.get({ snapshotId })) ?? {
        snapshotId,
        createdAt: new Date().toISOString(),
        status: 'aborted',
      };
      const isStillNews = this.watches.get(snapshotId)?.revision === known;
      if (isStillNews) {
        this.announce(snapshot, revision);
      }
    }
  };

  private announce(snapshot: SessionSnapshot<State>, revision: string | undefined): void {
    const watch = this.watches.get(snapshot.snapshotId);
    if (!watch) {
      return;
    }
    watch.revision = revision;
    for (const listener of watch.listeners) {
      callListener(() => listener(snapshot));
    }
  }

  private snapshotOf(row: SnapshotRow): SessionSnapshot<State> {
    // It comes back as it went in.
    return putTogether(row.json, row) as SessionSnapshot<State>;
  }
}

function without(pieces: Pieces | undefined, others: Pieces | undefined): Pieces {
  return {
    links: new Map([...(pieces?.links ?? [])].filter(([hash]) => !others?.links.has(hash))),
    items: new Map([...(pieces?.items ?? [])].filter(([hash]) => !others?.items.has(hash))),
  };
}
