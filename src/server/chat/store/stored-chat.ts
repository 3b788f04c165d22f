import type { SessionStoreOptions } from 'genkit/beta';
import type { ChatState, TurnInStore } from '../../../formats/chat-record';
import { GenkitChatError } from '../../../genkit/genkit-chat-error';
import { fieldsOf } from '../../../util/json';
import { deferred, within } from '../../../util/waiting';
import { dateAfter } from '../../rewind/turn-order';
import { publicError } from '../errors';
import type { Caller, Services } from '../services';
import type { ChatSnapshot } from './snapshots';
import { closed, completed, idOfTurnAfter, isRunning, isSwitching, turnOf, withTurn } from './stored-turn';

const MISSED_HEARTBEATS = 3;
const MAX_POLL_MS = 1000;
/** How many turns back a request that comes again is looked for. */
const LOOK_BACK = 8;

/** One chat in the store, as one caller may see it. */
export class StoredChat {
  readonly options: SessionStoreOptions;

  constructor(
    readonly services: Services,
    readonly caller: Caller,
    readonly sessionId: string,
  ) {
    this.options = { context: caller.context };
  }

  /** Refuses a caller who may not see the chat, and closes a turn whose instance has died. */
  async latest(): Promise<ChatSnapshot | undefined> {
    return this.checked(await this.services.snapshots.get({ sessionId: this.sessionId }, this.options));
  }

  /** Gives no snapshot of another chat, whoever names it. */
  async read(snapshotId: string | undefined): Promise<ChatSnapshot | undefined> {
    const snapshot = snapshotId ? await this.services.snapshots.get({ snapshotId }, this.options) : undefined;
    return snapshot && sessionOf(snapshot) === this.sessionId ? snapshot : undefined;
  }

  /**
   * Stores a turn as the one after `latest`, which locks the chat. Its parent is `latest` even after a rewind, so that
   * every store agrees on which snapshot is the newest. If another turn was first, it gives the chat's latest instead.
   */
  async begin(
    latest: ChatSnapshot | undefined,
    state: ChatState,
    turn: TurnInStore,
  ): Promise<ChatSnapshot | undefined> {
    const { sessionId, caller, services } = this;
    const snapshotId = idOfTurnAfter(sessionId, latest);
    const now = new Date().toISOString();
    const genkitChat = {
      v: 1,
      owner: caller.owner,
      agent: caller.agentName,
      turn: { ...turn, heartbeatMs: services.heartbeatMs },
    } as const;
    const snapshot: ChatSnapshot = {
      snapshotId,
      sessionId,
      parentId: latest?.snapshotId,
      createdAt: dateAfter(latest?.createdAt),
      updatedAt: now,
      heartbeatAt: now,
      status: 'pending',
      state: { ...state, sessionId, genkitChat },
    };
    const stored = await services.snapshots.save(snapshotId, (current) => (current ? null : snapshot), this.options);
    return stored ? this.checked(stored) : this.latest();
  }

  /** Changes a turn for as long as it runs. A save that comes after its end, or after the chat's, is refused. */
  update(
    running: ChatSnapshot,
    change: (current: ChatSnapshot) => ChatSnapshot | null,
  ): Promise<ChatSnapshot | undefined> {
    const token = turnOf(running)?.token;
    return this.services.snapshots.save(
      running.snapshotId,
      (current) => (current && isRunning(current, token) ? change(current) : null),
      this.options,
    );
  }

  /** Waits for a turn's end, wherever it runs. Gives `undefined` if its chat was deleted, or if `signal` aborts. */
  async untilClosed(running: ChatSnapshot, signal?: AbortSignal): Promise<ChatSnapshot | undefined> {
    const { snapshots, heartbeatMs } = this.services;
    const token = turnOf(running)?.token;
    const watching = new AbortController();
    let ended = deferred();
    snapshots.watch(running, (changed) => isRunning(changed, token) || ended.resolve(), this.options, watching.signal);
    try {
      // This machine's clock alone tells how long the heartbeat has stood still, in case the other's is ahead.
      let heartbeat = { at: running.heartbeatAt, seenAt: Date.now() };
      while (!signal?.aborted) {
        const read = await this.read(running.snapshotId);
        if (!read || turnOf(read)?.token !== token) {
          return undefined;
        }
        if (read.heartbeatAt !== heartbeat.at) {
          heartbeat = { at: read.heartbeatAt, seenAt: Date.now() };
        }
        const snapshot = await this.closedIfAbandoned(read, heartbeat.seenAt);
        if (!isRunning(snapshot, token)) {
          return snapshot;
        }
        await within(Math.min(heartbeatMs / 2, MAX_POLL_MS), ended.promise);
        ended = deferred();
      }
      return undefined;
    } finally {
      watching.abort();
    }
  }

  /** The snapshot of a recent turn with this request id. A turn cannot be older than a snapshot that its sender had seen. */
  async findTurn(
    requestId: string,
    latest: ChatSnapshot | undefined,
    seenSnapshotId?: string,
  ): Promise<ChatSnapshot | undefined> {
    let snapshot = latest;
    for (let count = 0; snapshot && count < LOOK_BACK; count++) {
      if (turnOf(snapshot)?.requestId === requestId) {
        return snapshot;
      }
      snapshot = snapshot.snapshotId === seenSnapshotId ? undefined : await this.read(snapshot.parentId);
    }
    return undefined;
  }

  /**
   * What the next turn goes on from. A turn that failed on Genkit's own route leaves its question, but the rest of its
   * state is dropped.
   */
  async stateAfter(snapshot: ChatSnapshot | undefined): Promise<{ state: ChatState; snapshotId?: string }> {
    const visited = new Set<string>();
    let good = snapshot;
    while (good && (good.status ?? 'completed') !== 'completed' && !isRunning(good)) {
      visited.add(good.snapshotId);
      good = visited.has(good.parentId ?? '') ? undefined : await this.read(good.parentId);
    }
    return {
      state: { ...good?.state, messages: snapshot?.state?.messages ?? good?.state?.messages },
      snapshotId: good?.snapshotId,
    };
  }

  private async checked(snapshot: ChatSnapshot | undefined): Promise<ChatSnapshot | undefined> {
    // Not read by its schema, so that a damaged record, or one of a later version, still shuts others out.
    const { owner, agent } = fieldsOf(snapshot?.state?.genkitChat);
    const { caller } = this;
    if (owner !== undefined && owner !== caller.owner) {
      throw publicError('PERMISSION_DENIED', 'This chat belongs to another user.');
    }
    if (agent !== undefined && caller.agentName !== undefined && agent !== caller.agentName) {
      throw publicError('PERMISSION_DENIED', 'This chat belongs to another agent.');
    }
    return snapshot && this.closedIfAbandoned(snapshot, Date.now());
  }

  private async closedIfAbandoned(snapshot: ChatSnapshot, heartbeatSeenAt: number): Promise<ChatSnapshot | undefined> {
    const { token = '', heartbeatMs = this.services.heartbeatMs } = turnOf(snapshot) ?? {};
    const silentMs = Date.now() - Math.min(Date.parse(snapshot.heartbeatAt ?? '') || 0, heartbeatSeenAt);
    const isAbandoned =
      isRunning(snapshot) && silentMs > heartbeatMs * MISSED_HEARTBEATS && !this.services.turns.isRunningHere(token);
    if (!isAbandoned) {
      return snapshot;
    }

    const error = publicError('UNAVAILABLE', 'The server stopped before the answer was complete.');
    const after = await this.update(snapshot, (current) => {
      if (current.heartbeatAt !== snapshot.heartbeatAt) {
        return null;
      }
      if (isSwitching(current)) {
        return completed(current);
      }
      return closed(
        withTurn(current, { isAbandoned: true }),
        turnOf(current)?.isStopRequested ? { kind: 'stopped' } : { kind: 'failed', error },
      );
    });
    if (turnOf(after)?.isAbandoned) {
      this.services.errors.report(
        new GenkitChatError('UNAVAILABLE', `A turn of chat ${this.sessionId} missed its heartbeats, and was closed.`),
      );
    }
    return after;
  }
}

export function sessionOf(snapshot: ChatSnapshot): string | undefined {
  return snapshot.sessionId ?? snapshot.state?.sessionId;
}
