// What the engine needs of a store. Each turn is one Genkit snapshot, but the engine never handles a snapshot whole.

import type { ActionContext } from 'genkit';
import type { SessionSnapshot } from 'genkit/beta';
import type { NewEntry } from '../formats/chat-list';
import { type ChatRecord, type ChatState, readChatRecord } from '../formats/chat-record';
import type { ChatStatus } from '../formats/chat-wire';
import type { Message } from '../genkit/protocol';
import { fieldsOf, isString } from '../util/json';

/** How the id of a request begins that server code has named, and that may come again at any time. */
export const LASTING_REQUEST = 'lasting-';

export const DEFAULT_HEARTBEAT_MS = 10_000;
export const MISSED_HEARTBEATS = 3;

/** A chat, with the context that the app's store gets for it. */
export interface ChatRef {
  readonly chatId: string;
  readonly context: ActionContext;
}

/** A snapshot without its content: whose it is, and how its turn stands. */
export interface Header extends Omit<SessionSnapshot, 'state' | 'sessionId'> {
  chatId: string;
  /** Unset if Genkit's own route stored the snapshot. */
  record: ChatRecord | undefined;
}

export interface Head extends Header {
  /** How many messages the snapshot has. */
  length: number;
  /** When the head was read, by the store's clock. */
  readAt: number;
}

/** A snapshot's state, with only the messages that come after the first `offset`. */
export interface Content {
  offset: number;
  state: ChatState;
}

/** Content, and the snapshot that has the messages before it. */
export interface Slice extends Content {
  head: Head;
  anchors?: Anchors;
}

/** For each message, what lets the store find those before it without walking back from the chat's end. */
export type Anchors = (string | undefined)[];

/** The place in a history that has `position` messages before it. */
export interface Place {
  position: number;
  anchor: string | undefined;
}

export interface NewSnapshot extends Content {
  header: Header;
  /** The snapshot whose first `offset` messages the new one shares. */
  basis: Head | undefined;
  /** For the chat list. Unset, the title stays as it is. */
  title: string | undefined;
  /** What an imported chat brings for its entry in the list. */
  entry?: NewEntry | undefined;
}

/** What a store gives in place of more than `maxBytes`, if it can tell before it has read them. */
export type TooLarge = 'too-large';

export interface TurnStore {
  /** The time by the store's clock, which dates the heartbeats. */
  now(): number;
  /** The chat's latest snapshot, or the named one if it is this chat's. */
  head(chat: ChatRef, snapshotId?: string): Promise<Head | undefined>;
  /** The chat that a snapshot belongs to. */
  findChatId(snapshotId: string, context: ActionContext): Promise<string | undefined>;
  /** The latest snapshot of a request whose id lasts, however long ago. Not every store can tell. */
  findRequest?(chat: ChatRef, requestId: string): Promise<Head | undefined>;
  /** The heads that were stored before this one, latest first, if the store can read them at once. */
  headsBefore?(head: Head, count: number): Promise<Head[]>;
  /** The turns of all chats that have not been closed. Not every store can tell. */
  running?(): Promise<Head[]>;
  /** The state, with the messages from `offset` on. A running turn may have moved on. `undefined` after a delete. */
  read(chat: ChatRef, head: Head, offset: number, maxBytes: number): Promise<Slice | TooLarge | undefined>;
  /** Up to `count` messages that end at a place. */
  readBefore(
    chat: ChatRef,
    head: Head,
    end: Place,
    count: number,
    maxBytes: number,
  ): Promise<{ messages: Message[]; anchors?: Anchors } | TooLarge | undefined>;
  /**
   * Stores a snapshot unless its id is taken, and gives whichever has that id, or `undefined` after a delete.
   * A pending one gets its first heartbeat from the store's clock.
   */
  create(chat: ChatRef, snapshot: NewSnapshot): Promise<Head | undefined>;
  /**
   * Replaces a header atomically, unless `change` gives none, and with it the fields of the state that `content` has.
   * Gives the head as it is afterwards, or `undefined` after a delete.
   */
  update(
    chat: ChatRef,
    known: Head,
    change: (current: Head) => Header | undefined,
    content?: Content,
  ): Promise<Head | undefined>;
  /** Tells of changes to a snapshot, on any instance, until `signal` aborts. It may also tell of no change. */
  watch(chat: ChatRef, snapshotId: string, listener: (head: Head | undefined) => void, signal: AbortSignal): void;
}

export function lastingRequestIdOf({ record }: Header): string | undefined {
  const requestId = record?.turn?.requestId;
  return requestId?.startsWith(LASTING_REQUEST) ? requestId : undefined;
}

/** The key under which a session store offers a `TurnStore` of its own. A registered symbol fits both module formats. */
export const OWN_TURN_STORE = Symbol.for('genkit-chat-transport.turnStore');

/** Gives none if `store` wraps the original, since its own methods must then see every read and write. */
export type OwnTurnStore = (store: object) => TurnStore | undefined;

/** Among the options of `saveSnapshot`: a new snapshot must not be stored once its parent has been deleted. */
export const NEEDS_PARENT = Symbol.for('genkit-chat-transport.needsParent');

export type ChatSnapshot = Omit<SessionSnapshot, 'state'> & { state?: ChatState };

export function toHeader({ state, sessionId = state?.sessionId ?? '', ...fields }: ChatSnapshot): Header {
  return { ...fields, chatId: sessionId, record: readChatRecord(state) ?? toUnreadableRecord(state) };
}

/** A damaged record, or one of a later version, still shuts others out. No user and no agent has an empty name. */
function toUnreadableRecord(state: ChatState | undefined): ChatRecord | undefined {
  const { owner, agent } = fieldsOf(state?.genkitChat);
  const nameOf = (value: unknown) => (value === undefined || isString(value) ? value : '');
  return state?.genkitChat ? { v: 1, owner: nameOf(owner), agent: nameOf(agent) } : undefined;
}

/** The state without what the header holds. */
export function withoutHeader({ sessionId: _, genkitChat: __, ...state }: ChatState = {}): ChatState {
  return state;
}

export function toSnapshot(header: Header & Partial<Head>, state: ChatState): ChatSnapshot {
  const { chatId: sessionId, record: genkitChat, length: _, readAt: __, ...fields } = header;
  return { ...fields, sessionId, state: { ...state, sessionId, genkitChat } };
}

export function withFirstHeartbeat(header: Header, now: number): Header {
  return header.status === 'pending' ? { ...header, heartbeatAt: new Date(now).toISOString() } : header;
}

/** How long ago a turn's last heartbeat was, by the store's clock. */
export function msSinceHeartbeat({ readAt, heartbeatAt = '' }: Head): number {
  return readAt - (Date.parse(heartbeatAt) || 0);
}

/** Whether a running turn has missed its heartbeats. `stillMs` is how long the caller has seen them stand still. */
export function isSilent(head: Head, heartbeatMs: number, stillMs = 0): boolean {
  return (
    Math.max(msSinceHeartbeat(head), stillMs) > (head.record?.turn?.heartbeatMs ?? heartbeatMs) * MISSED_HEARTBEATS
  );
}

export function toClosedStatus({ status, finishReason }: Header): ChatStatus {
  if (status === 'failed' || finishReason === 'failed') {
    return 'failed';
  }
  return finishReason === 'interrupted' ? 'waiting' : 'idle';
}

/** How a chat stands whose latest snapshot this is. */
export function toChatStatus(head: Head): ChatStatus {
  if (head.status !== 'pending') {
    return toClosedStatus(head);
  }
  if (!isSilent(head, DEFAULT_HEARTBEAT_MS)) {
    return 'running';
  }
  return head.record?.turn?.isStopRequested ? 'idle' : 'failed';
}
