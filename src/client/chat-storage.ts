import { RefusalRecordSchema, type RefusedQuestion } from '../formats/refusal';
import { isWhole, type TurnRecord, TurnRecordSchema } from '../formats/turn-record';
import { read } from '../util/schema';
import type { GenkitChatTransportConfig, TurnStorage } from './config';

const items = new Map<string, string>();
const memory: TurnStorage = {
  getItem: (key) => items.get(key),
  setItem: (key, value) => items.set(key, value),
  removeItem: (key) => items.delete(key),
};

/** One chat's entries in `storage`. */
export class ChatStorage {
  readonly key: string;
  readonly storage: TurnStorage;
  private readonly refusalsKey: string;

  constructor({ url, storage }: GenkitChatTransportConfig, chatId: string) {
    this.storage = storage ?? attempt(() => sessionStorage) ?? memory;
    this.key = `genkit-chat:${url}:${chatId}`;
    this.refusalsKey = `genkit-chat-refused:${url}:${chatId}`;
  }

  readTurn(): TurnRecord | undefined {
    const record = read(TurnRecordSchema, this.read(this.key));
    return record && isWhole(record) ? record : undefined;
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
    this.removeRefusals();
  }

  private holds({ requestId }: TurnRecord): boolean {
    const stored = this.readTurn();
    return stored !== undefined && stored.requestId === requestId;
  }

  private read(key: string): unknown {
    return attempt(() => JSON.parse(this.storage.getItem(key) ?? 'null'));
  }

  private write(key: string, value: object): void {
    // If the new value does not fit, the old one must not stand in for it.
    this.remove(key);
    attempt(() => this.storage.setItem(key, JSON.stringify(value)));
  }

  private remove(key: string): void {
    attempt(() => this.storage.removeItem(key));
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
