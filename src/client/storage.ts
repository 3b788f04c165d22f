import type { UIMessage } from 'ai';
import { RefusalRecordSchema, type RefusedQuestion } from '../formats/refusal';
import { isWhole, type TurnRecord, TurnRecordSchema } from '../formats/turn-record';
import { isQuestion } from '../history/ui-messages';
import { read } from '../util/schema';
import type { GenkitChatTransportConfig, TurnStorage } from './config';

const items = new Map<string, string>();
const memory: TurnStorage = {
  getItem: (key) => items.get(key),
  setItem: (key, value) => items.set(key, value),
  removeItem: (key) => items.delete(key),
};

/** What did not fit in each storage, or is not meant to outlast the page. */
const overflows = new WeakMap<TurnStorage, Map<string, string>>();

/** One chat's entries in `storage`. */
export class ChatStorage {
  readonly key: string;
  readonly storage: TurnStorage;
  readonly outboxKey: string;
  private readonly refusalsKey: string;
  private readonly userKey: string;
  private readonly overflow: Map<string, string>;

  constructor({ url, storage }: GenkitChatTransportConfig, chatId: string) {
    this.storage = storage ?? attempt(() => sessionStorage) ?? memory;
    this.key = `genkit-chat:${url}:${chatId}`;
    this.refusalsKey = `genkit-chat-refused:${url}:${chatId}`;
    this.outboxKey = `genkit-chat-outbox:${url}:${chatId}`;
    this.userKey = `genkit-chat-user:${url}`;
    this.overflow = overflows.get(this.storage) ?? new Map();
    overflows.set(this.storage, this.overflow);
  }

  readTurn(): TurnRecord | undefined {
    const record = read(TurnRecordSchema, this.read(this.key));
    return record && isWhole(record) ? record : undefined;
  }

  /** The tag of the user that the route has last named to this page. A reload forgets it. */
  get lastUser(): string | undefined {
    return this.overflow.get(this.userKey);
  }

  noteUser(user: string | undefined): void {
    if (user) {
      this.overflow.set(this.userKey, user);
    }
  }

  /** The turn in flight, unless it may be another user's. */
  readOwnTurn(): TurnRecord | undefined {
    const record = this.readTurn();
    return record?.user === undefined || record.user === this.lastUser ? record : undefined;
  }

  writeTurn(record: TurnRecord): void {
    this.write(this.key, record);
  }

  /** Changes the record, unless a later turn has taken its place. */
  updateTurn(record: TurnRecord): void {
    if (this.holds(record)) {
      this.writeTurn(record);
    }
  }

  /** Removes the record, unless a later turn has taken its place. */
  removeTurn(record: TurnRecord): void {
    if (this.holds(record)) {
      this.remove(this.key);
    }
  }

  readRefusals(): RefusedQuestion[] {
    return read(RefusalRecordSchema, this.read(this.refusalsKey))?.questions ?? [];
  }

  addRefusals(questions: RefusedQuestion[]): void {
    if (questions.length > 0) {
      this.write(this.refusalsKey, { v: 1, questions: [...this.readRefusals(), ...questions] });
    }
  }

  /** A question that is sent again may have been edited, so it is judged anew. */
  forgetRefusal(questionId: string | undefined): void {
    const others = this.readRefusals().filter(({ id }) => id !== questionId);
    this.removeRefusals();
    this.addRefusals(others);
  }

  removeRefusals(): void {
    this.remove(this.refusalsKey);
  }

  clear(): void {
    this.remove(this.key);
    this.remove(this.outboxKey);
    this.removeRefusals();
  }

  read(key: string): unknown {
    return attempt(() => JSON.parse(this.overflow.get(key) ?? this.storage.getItem(key) ?? 'null'));
  }

  /** A value that does not fit stays in memory, and the first of `lesser` that fits is what a reload finds. */
  write(key: string, value: object, lesser: Iterable<object> = []): void {
    // The old value must not stand in for the new one.
    this.remove(key);
    const json = attempt(() => JSON.stringify(value));
    if (!json || this.tryToSet(key, json)) {
      return;
    }
    this.overflow.set(key, json);
    for (const each of lesser) {
      if (this.tryToSet(key, JSON.stringify(each))) {
        return;
      }
    }
  }

  remove(key: string): void {
    this.overflow.delete(key);
    attempt(() => this.storage.removeItem(key));
  }

  private tryToSet(key: string, json: string): boolean {
    try {
      this.storage.setItem(key, json);
      return true;
    } catch {
      return false;
    }
  }

  private holds({ requestId }: TurnRecord): boolean {
    const stored = this.readTurn();
    return stored !== undefined && stored.requestId === requestId;
  }
}

/** Storage may be missing, blocked, full or damaged. That costs the resume after a reload, never the turn. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** React Native has no channels. */
export function channelOf(chatId: string): BroadcastChannel | undefined {
  return typeof BroadcastChannel === 'undefined' ? undefined : new BroadcastChannel(`genkit-chat:${chatId}`);
}

/** Tells every hook of this browser that shows the chat to look at it again. One can know its own word by `senderId`. */
export function tellOtherTabs(chatId: string, senderId = ''): void {
  const channel = channelOf(chatId);
  channel?.postMessage(senderId);
  channel?.close();
}

/** Server code may load chats for as long as it runs. */
const MAX_CHATS = 500;

/**
 * By session, the ids of the first turn's questions that this page has seen stored. The latest chat comes last. Until
 * there is an answer to name, only these let the chat server tell a deleted question from one that never arrived.
 */
const storedIds = new Map<string, string[]>();

export function noteOpeningQuestions(sessionId: string, messages: UIMessage[]): void {
  const start = messages.findIndex(isQuestion);
  if (start < 0) {
    return;
  }
  const end = messages.findIndex(({ role }, index) => index > start && role !== 'user');
  const ids = messages.slice(start, end < 0 ? undefined : end).map(({ id }) => id);
  const known = storedIds.get(sessionId) ?? [];
  storedIds.delete(sessionId);
  storedIds.set(sessionId, [...new Set([...known, ...ids])]);

  const [oldest] = storedIds.keys();
  if (oldest !== undefined && storedIds.size > MAX_CHATS) {
    storedIds.delete(oldest);
  }
}

export function storedOpeningIds(sessionId: string): string[] | undefined {
  return storedIds.get(sessionId);
}
