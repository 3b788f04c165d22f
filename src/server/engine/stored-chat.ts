import { deriveTitle, type NewEntry } from '../../formats/chat-list';
import type { ChatRecord, ChatState } from '../../formats/chat-record';
import type { AccessLevel, ChatEntry } from '../../formats/chat-wire';
import { upgradeMessages } from '../../formats/upgrade';
import type { Message } from '../../genkit/protocol';
import { randomId } from '../../util/random-id';
import { deferred, within } from '../../util/waiting';
import type { Caller } from '../caller';
import { chatIsDeleted, isPublicError, tabIsBehind } from '../errors';
import { dateAfter } from '../genkit-route/rewindable';
import { maxReadBytes, tooLargeToRead } from '../limits';
import type { ChatInfo } from '../options';
import {
  type Anchors,
  type ChatRef,
  type Content,
  type Head,
  type Header,
  isSilent,
  LASTING_REQUEST,
  type Place,
  type Slice,
  type TurnStore,
  toChatStatus,
} from '../store';
import { idOfTurnAfter, isRunning, isSameSnapshot, originOf, sharedLength, turnOf } from './heads';
import { assertAccess, type Rules, readStoredInfo } from './rules';

const MAX_POLL_MS = 1000;
/** How many turns back a request that comes again is looked for. */
const LOOK_BACK = 8;
const STRETCH = 200;

/** What a turn goes on from. A new chat has no `head`. */
export interface Base extends Content {
  head: Head | undefined;
  anchors?: Anchors;
  /** The snapshot that the custom state and the artifacts are from. */
  snapshotId: string | undefined;
  /** The `body` of the last answer, if that can go on. */
  body: object | undefined;
}

/** A snapshot that follows the latest. Its `state` is `base`'s after the change, with the same offset. */
interface NextSnapshot
  extends Pick<Header, 'status' | 'finishReason' | 'error' | 'updatedAt'>,
    Pick<ChatRecord, 'turn' | 'amends' | 'changeId'> {
  entry?: NewEntry;
  base: Content & { head: Head | undefined };
  state: ChatState;
}

interface ChatSetting {
  store: TurnStore;
  rules: Rules;
  deadTurns: { closeIfDead(chat: Chat, head: Head, stillMs?: number): Promise<Head | undefined> };
}

/** One chat in the store, as one caller may see it. */
export class Chat implements ChatRef {
  readonly context: Caller['context'];
  private readonly store: TurnStore;
  /** The caller's level at the last check, or `owner`. */
  private access: AccessLevel | 'owner' | undefined;

  /** `needed` is what the caller is about to do. It is unset for a turn that has been let in already. */
  constructor(
    readonly chatId: string,
    readonly caller: Caller,
    private readonly needed: AccessLevel | undefined,
    private readonly setting: ChatSetting,
  ) {
    this.context = caller.context;
    this.store = setting.store;
  }

  /** The same chat for a turn that has begun, which has to be stored even if its sender loses access. */
  admitted(): Chat {
    return new Chat(this.chatId, this.caller, undefined, this.setting);
  }

  /** Refuses a caller who lacks access, and closes or takes over a turn whose instance has died. */
  async latest(): Promise<Head | undefined> {
    const head = await this.peek();
    return head && this.setting.deadTurns.closeIfDead(this, head);
  }

  /** Like `latest`, but it leaves a dead turn as it is. */
  async peek(): Promise<Head | undefined> {
    const head = await this.store.head(this);
    if (!head && (await this.setting.rules.catalog?.read(this.chatId))?.isDeleted) {
      throw chatIsDeleted();
    }
    await this.assertAccess(head);
    return head;
  }

  /** False only once the caller is refused. An outage refuses nobody. */
  async isStillAllowed(): Promise<boolean> {
    try {
      await this.assertAccess(await this.store.head(this));
      return true;
    } catch (error) {
      this.setting.rules.errors.report(error);
      return !isPublicError(error);
    }
  }

  async assertAccess(head: Header | undefined): Promise<void> {
    if (this.needed) {
      this.access = await assertAccess(head, this.caller, this.needed, this.setting.rules);
    }
  }

  /** A chat that has no owner or no agent yet will be the caller's. */
  async info(head: Header | undefined): Promise<ChatInfo> {
    const { userId, agentName = '' } = this.caller;
    const { owner = userId, agent, metadata = {} } = head ? await readStoredInfo(head, this.setting.rules) : {};
    return { id: this.chatId, owner, agent: agent || agentName, metadata };
  }

  /** The chat's entry as the caller may see it. Unset if a list of the app's own has the title. */
  async readEntry(latest: Head): Promise<ChatEntry | undefined> {
    const { chatId: id, access } = this;
    const { catalog, keepsVersions } = this.setting.rules;
    if (!access || (keepsVersions && !catalog)) {
      return undefined;
    }
    const listed = await catalog?.read(id);
    return {
      id,
      // Any other store has read the whole snapshot anyway.
      title:
        listed?.title ??
        latest.record?.title ??
        deriveTitle(catalog ? [] : ((await this.read(latest)).state.messages ?? [])),
      agent: latest.record?.agent ?? '',
      updatedAt: listed?.updatedAt ?? latest.createdAt,
      status: toChatStatus(latest),
      ...(listed && access === 'owner' && { metadata: listed.metadata }),
      access: access === 'owner' ? 'manage' : access,
    };
  }

  /** Gives the chat a new revision, so that pages hear of a change to its entry. */
  async noteChange(): Promise<void> {
    const change = ({ record, ...header }: Head) =>
      record && { ...header, record: { ...record, changeId: randomId() } };
    const latest = await this.store.head(this);
    await (latest && this.store.update(this, latest, change));
  }

  async readHead(snapshotId: string | undefined): Promise<Head | undefined> {
    return snapshotId ? this.store.head(this, snapshotId) : undefined;
  }

  /** Up to `count` heads, from `latest` backwards through all versions, one for each turn. A snapshot's parent is always the one before. */
  async *history(latest: Head | undefined, count = Infinity): AsyncGenerator<Head> {
    let batch: Head[] = [];
    // Genkit's own route can store a snapshot that is its own parent.
    const given = new Set<string>();
    for (let head = latest; head && !given.has(head.snapshotId); ) {
      yield head;
      const parentId: string | undefined =
        given.add(head.snapshotId).size < count ? originOf(head).parentId : undefined;
      const isParent = ({ snapshotId }: Head) => snapshotId === parentId;
      if (parentId && !batch.some(isParent)) {
        batch = (await this.store.headsBefore?.(head, LOOK_BACK)) ?? [];
      }
      head = batch.find(isParent) ?? (await this.readHead(parentId));
    }
  }

  /** The head of a recent turn with this request id. A turn cannot be older than a snapshot that its sender had seen. */
  async findTurn(requestId: string, latest: Head | undefined, seenSnapshotId?: string): Promise<Head | undefined> {
    if (latest && requestId.startsWith(LASTING_REQUEST) && this.store.findRequest) {
      return this.store.findRequest(this, requestId);
    }
    for await (const head of this.history(latest, LOOK_BACK)) {
      if (turnOf(head)?.requestId === requestId) {
        return head;
      }
      if (head.snapshotId === seenSnapshotId) {
        break;
      }
    }
    return undefined;
  }

  async read(head: Head, offset = 0): Promise<Slice> {
    const slice = await this.store.read(this, head, Math.max(offset, 0), maxReadBytes(this.setting.rules.limits));
    if (slice === 'too-large') {
      throw tooLargeToRead();
    }
    if (!slice) {
      throw chatIsDeleted();
    }
    return { ...slice, state: { ...slice.state, messages: upgradeMessages(slice.state.messages ?? []) } };
  }

  async readBefore(head: Head | undefined, end: Place, count: number) {
    const read = head && (await this.store.readBefore(this, head, end, count, maxReadBytes(this.setting.rules.limits)));
    if (read === 'too-large') {
      throw tooLargeToRead();
    }
    if (!read?.messages.length) {
      throw tabIsBehind();
    }
    return read;
  }

  /** The messages before a slice, a stretch at a time, the latest stretch first. */
  async *readBackwards({
    head,
    offset,
    anchors,
  }: Pick<Base, 'head' | 'offset' | 'anchors'>): AsyncGenerator<Message[]> {
    for (let end = { position: offset, anchor: anchors?.[0] }; end.position > 0; ) {
      const read = await this.admitted().readBefore(head, end, STRETCH);
      yield read.messages;
      end = { position: end.position - read.messages.length, anchor: read.anchors?.[0] };
    }
  }

  /** A turn that failed on Genkit's own route leaves its question, but the rest of its state is dropped. */
  async baseAfter(head: Head | undefined, offset = 0): Promise<Base> {
    const visited = new Set<string>();
    let good = head;
    while (good && (good.status ?? 'completed') !== 'completed' && !isRunning(good)) {
      visited.add(good.snapshotId);
      good = visited.has(good.parentId ?? '') ? undefined : await this.readHead(good.parentId);
    }
    const withMessages = head?.length ? head : good;
    const slice = withMessages && (await this.read(withMessages, head?.length ? Math.min(offset, head.length) : 0));
    const rest = good === withMessages ? slice : good && (await this.read(good, good.length));
    const state = { ...rest?.state, genkitChatBody: undefined, messages: slice?.state.messages ?? [] };
    return {
      head: slice?.head,
      offset: slice?.offset ?? 0,
      anchors: slice?.anchors,
      state,
      snapshotId: good?.snapshotId,
      body: rest?.state.genkitChatBody ?? undefined,
    };
  }

  /**
   * Stores the snapshot after `latest`, or gives the one that was stored there first. Its parent is `latest` even after
   * a rewind, so that every store agrees on which snapshot is the newest.
   */
  async append(
    latest: Head | undefined,
    { turn, amends, changeId, entry, base, state, ...outcome }: NextSnapshot,
  ): Promise<Head> {
    const { chatId, caller } = this;
    const { messages = [] } = state;
    const kept = sharedLength(base.state.messages ?? [], messages);
    const owner = latest?.record?.owner ?? (caller.userId && (await this.info(latest)).owner);
    const title = !this.setting.rules.keepsVersions && (entry?.title ?? latest?.record?.title);
    const header: Header = {
      snapshotId: idOfTurnAfter(chatId, latest),
      chatId,
      parentId: latest?.snapshotId,
      createdAt: dateAfter(latest?.createdAt),
      updatedAt: new Date().toISOString(),
      ...outcome,
      record: {
        v: 1,
        owner,
        agent: caller.agentName,
        ...(title && { title }),
        turn: turn && { ...turn, kept: turn.kept ?? base.offset + kept },
        ...(changeId && { amends, changeId }),
      },
    };
    const stored = await this.store.create(this, {
      header,
      basis: base.head,
      offset: base.offset + kept,
      state: { ...state, messages: messages.slice(kept) },
      title: base.offset === 0 ? deriveTitle(messages) : undefined,
      entry,
    });
    if (stored && turnOf(stored)?.token === turn?.token && stored.record?.changeId === changeId) {
      return stored;
    }
    await this.assertAccess(stored);
    return (stored && (await this.setting.deadTurns.closeIfDead(this, stored))) ?? Promise.reject(chatIsDeleted());
  }

  /** Changes a turn for as long as it runs. A save that comes after its end, or after the chat's, is refused. */
  update(running: Head, change: (current: Head) => Header | undefined, content?: Content): Promise<Head | undefined> {
    const token = turnOf(running)?.token;
    const ifRunning = (current: Head) => (isRunning(current, token) ? change(current) : undefined);
    return this.store.update(this, running, ifRunning, content);
  }

  /** Takes the `body` out of a closed snapshot, once a later one stands for its answer. Never rejects. */
  async forgetBody({ head, body }: Pick<Base, 'head' | 'body'>): Promise<void> {
    if (head && body) {
      const content = { offset: head.length, state: { genkitChatBody: null } };
      await this.store.update(this, head, (current) => current, content).catch(this.setting.rules.errors.report);
    }
  }

  /** Whether another instance would give a turn up by now, if it had stored no heartbeat since this head. */
  mayLookDead(running: Head): boolean {
    return isSilent({ ...running, readAt: this.store.now() }, this.setting.rules.heartbeatMs);
  }

  watch(snapshotId: string, listener: (head: Head | undefined) => void, signal: AbortSignal): void {
    this.store.watch(this, snapshotId, listener, signal);
  }

  /** Waits for a turn's end or its takeover, wherever it runs. Gives `undefined` if its chat was deleted, or if `signal` aborts. */
  async untilClosed(running: Head, signal?: AbortSignal): Promise<Head | undefined> {
    const { token, heartbeatMs = Infinity } = turnOf(running) ?? {};
    const watching = new AbortController();
    let ended = deferred();
    this.watch(running.snapshotId, (changed) => isRunning(changed, token) || ended.resolve(), watching.signal);
    try {
      // No clock has to be right to see a heartbeat stand still, also one that is dated in the future.
      let heartbeat = { at: running.heartbeatAt, seenAt: performance.now() };
      while (!signal?.aborted) {
        const read = await this.readHead(running.snapshotId);
        if (!isSameSnapshot(read, running)) {
          return undefined;
        }
        if (read.heartbeatAt !== heartbeat.at) {
          heartbeat = { at: read.heartbeatAt, seenAt: performance.now() };
        }
        const head = await this.setting.deadTurns.closeIfDead(this, read, performance.now() - heartbeat.seenAt);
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
}
