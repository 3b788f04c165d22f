import { createHash } from 'node:crypto';
import type { ChatState, TurnInStore } from '../../../formats/chat-record';
import { titleOf } from '../../../formats/chat-title';
import type { Message } from '../../../genkit/protocol';
import { deferred, within } from '../../../util/waiting';
import { dateAfter } from '../../rewind/turn-order';
import type { Caller } from '../caller';
import { chatIsDeleted, publicError, tabIsBehind } from '../errors';
import type { Anchors, ChatRef, Content, Head, Header, Place, Slice, TurnStore } from '../store/turn-store';
import type { DeadTurns } from './dead-turns';
import { isRunning, turnOf } from './endings';

const MAX_POLL_MS = 1000;
/** How many turns back a request that comes again is looked for. */
const LOOK_BACK = 8;

/** What a turn goes on from. A new chat has no `head`. */
export interface Base extends Content {
  head: Head | undefined;
  anchors?: Anchors;
  /** The snapshot that the custom state and the artifacts are from. */
  snapshotId: string | undefined;
}

/** A snapshot that follows the latest. Its `state` is `base`'s after the change, with the same offset. */
export interface NextSnapshot extends Pick<Header, 'status' | 'finishReason' | 'error'> {
  turn: TurnInStore;
  base: Content & { head: Head | undefined };
  state: ChatState;
}

/** One chat in the store, as one caller may see it. */
export class Chat implements ChatRef {
  readonly context: Caller['context'];

  constructor(
    readonly chatId: string,
    readonly caller: Caller,
    private readonly store: TurnStore,
    private readonly deadTurns: DeadTurns,
  ) {
    this.context = caller.context;
  }

  /** Refuses a caller who may not see the chat, and closes a turn whose instance has died. */
  async latest(): Promise<Head | undefined> {
    return this.checked(await this.store.head(this));
  }

  async headOf(snapshotId: string | undefined): Promise<Head | undefined> {
    return snapshotId ? this.store.head(this, snapshotId) : undefined;
  }

  /** The head of a recent turn with this request id. A turn cannot be older than a snapshot that its sender had seen. */
  async findTurn(requestId: string, latest: Head | undefined, seenSnapshotId?: string): Promise<Head | undefined> {
    let head = latest;
    for (let count = 0; head && count < LOOK_BACK; count++) {
      if (turnOf(head)?.requestId === requestId) {
        return head;
      }
      head = head.snapshotId === seenSnapshotId ? undefined : await this.headOf(head.parentId);
    }
    return undefined;
  }

  async read(head: Head, offset = 0): Promise<Slice> {
    const slice = await this.store.read(this, head, Math.max(offset, 0));
    if (!slice) {
      throw chatIsDeleted();
    }
    return slice;
  }

  async readBefore(head: Head | undefined, end: Place, count: number) {
    const read = head && (await this.store.readBefore(this, head, end, count));
    if (!read?.messages.length) {
      throw tabIsBehind();
    }
    return read;
  }

  /** A turn that failed on Genkit's own route leaves its question, but the rest of its state is dropped. */
  async baseAfter(head: Head | undefined, offset = 0): Promise<Base> {
    const visited = new Set<string>();
    let good = head;
    while (good && (good.status ?? 'completed') !== 'completed' && !isRunning(good)) {
      visited.add(good.snapshotId);
      good = visited.has(good.parentId ?? '') ? undefined : await this.headOf(good.parentId);
    }
    const withMessages = head?.length ? head : good;
    const slice = withMessages && (await this.read(withMessages, head?.length ? Math.min(offset, head.length) : 0));
    const rest = good === withMessages ? slice : good && (await this.read(good, good.length));
    const state = { ...rest?.state, messages: slice?.state.messages ?? [] };
    return {
      head: slice?.head,
      offset: slice?.offset ?? 0,
      anchors: slice?.anchors,
      state,
      snapshotId: good?.snapshotId,
    };
  }

  /**
   * Stores the snapshot after `latest`, or gives the one that was stored there first. Its parent is `latest` even after
   * a rewind, so that every store agrees on which snapshot is the newest.
   */
  async append(latest: Head | undefined, { turn, base, state, ...outcome }: NextSnapshot): Promise<Head> {
    const { chatId, caller } = this;
    const { messages = [] } = state;
    const kept = sharedLength(base.state.messages ?? [], messages);
    const header: Header = {
      snapshotId: idOfTurnAfter(chatId, latest),
      chatId,
      parentId: latest?.snapshotId,
      createdAt: dateAfter(latest?.createdAt),
      updatedAt: new Date().toISOString(),
      ...outcome,
      record: {
        v: 1,
        owner: caller.userId,
        agent: caller.agentName,
        turn: { ...turn, kept: turn.kept ?? base.offset + kept },
      },
    };
    const stored = await this.store.create(this, {
      header,
      basis: base.head,
      offset: base.offset + kept,
      state: { ...state, messages: messages.slice(kept) },
      title: base.offset === 0 ? titleOf(messages) : undefined,
    });
    const checked = await this.checked(stored);
    if (!checked) {
      throw chatIsDeleted();
    }
    return checked;
  }

  /** Changes a turn for as long as it runs. A save that comes after its end, or after the chat's, is refused. */
  update(running: Head, change: (current: Head) => Header, content?: Content): Promise<Head | undefined> {
    const token = turnOf(running)?.token;
    const ifRunning = (current: Head) => (isRunning(current, token) ? change(current) : undefined);
    return this.store.update(this, running.snapshotId, ifRunning, content);
  }

  watch(snapshotId: string, listener: (head: Head | undefined) => void, signal: AbortSignal): void {
    this.store.watch(this, snapshotId, listener, signal);
  }

  /** Waits for a turn's end, wherever it runs. Gives `undefined` if its chat was deleted, or if `signal` aborts. */
  async untilClosed(running: Head, signal?: AbortSignal): Promise<Head | undefined> {
    const { token, heartbeatMs = Infinity } = turnOf(running) ?? {};
    const watching = new AbortController();
    let ended = deferred();
    this.watch(running.snapshotId, (changed) => isRunning(changed, token) || ended.resolve(), watching.signal);
    try {
      // No clock has to be right to see a heartbeat stand still, also one that is dated in the future.
      let heartbeat = { at: running.heartbeatAt, seenAt: performance.now() };
      while (!signal?.aborted) {
        const read = await this.headOf(running.snapshotId);
        if (!read || turnOf(read)?.token !== token) {
          return undefined;
        }
        if (read.heartbeatAt !== heartbeat.at) {
          heartbeat = { at: read.heartbeatAt, seenAt: performance.now() };
        }
        const head = await this.deadTurns.closeIfDead(this, read, performance.now() - heartbeat.seenAt);
        if (!isRunning(head, token)) {
          return head;
        }
        await within(Math.min(heartbeatMs / 2, MAX_POLL_MS), ended.promise);
        ended = deferred();
      }
      return undefined;
    } finally {
      watching.abort();
    }
  }

  private async checked(head: Head | undefined): Promise<Head | undefined> {
    const { owner, agent } = head?.record ?? {};
    const { userId, agentName } = this.caller;
    if (owner !== undefined && owner !== userId) {
      throw publicError('PERMISSION_DENIED', 'This chat belongs to another user.');
    }
    if (agent !== undefined && agentName !== undefined && agent !== agentName) {
      throw publicError('PERMISSION_DENIED', 'This chat belongs to another agent.');
    }
    return head && this.deadTurns.closeIfDead(this, head);
  }
}

/** How many messages two lists begin with. No stored message is changed in place, so the same object means the same. */
export function sharedLength(before: Message[], after: Message[]): number {
  const firstChanged = after.findIndex((message, index) => message !== before[index]);
  return firstChanged < 0 ? after.length : firstChanged;
}

/** Every instance derives the same id for the turn after a snapshot, so whoever creates it holds the chat's lock. */
export function idOfTurnAfter(chatId: string, latest: Head | undefined): string {
  const hash = createHash('sha256')
    .update(JSON.stringify([chatId, latest?.snapshotId]))
    .digest('hex');
  // Shaped as the UUIDs that Genkit gives a store.
  return hash.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}
