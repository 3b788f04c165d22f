import type { GenkitChatTransportConfig, TurnStorage } from './config';
import { isTurnRecord, type TurnRecord } from './turn-record';

const items = new Map<string, string>();
const memory: TurnStorage = {
  getItem: (key) => items.get(key),
  setItem: (key, value) => items.set(key, value),
  removeItem: (key) => items.delete(key),
};

/** Who is streaming each slot's turn in this page. Apps build a transport on every render, so it cannot live there. */
const readers = new WeakMap<TurnStorage, Map<string, AbortController>>();

/** One chat's place in `storage`. Only the latest reader to claim it may change it. */
export class TurnSlot {
  readonly #storage: TurnStorage;
  readonly #key: string;
  readonly #readers: Map<string, AbortController>;

  constructor({ storage, url }: GenkitChatTransportConfig, chatId: string) {
    this.#storage = storage ?? attempt(() => globalThis.sessionStorage) ?? memory;
    this.#key = `genkit-chat:${url}:${chatId}`;
    this.#readers = readers.get(this.#storage) ?? new Map();
    readers.set(this.#storage, this.#readers);
  }

  read(): TurnRecord | undefined {
    const value: unknown = attempt(() => JSON.parse(this.#storage.getItem(this.#key) ?? 'null'));
    return isTurnRecord(value) ? value : undefined;
  }

  /** Gives the reader that held the slot before. */
  claim(reader: AbortController): AbortController | undefined {
    const previous = this.#readers.get(this.#key);
    this.#readers.set(this.#key, reader);
    return previous;
  }

  save(reader: AbortController, record: TurnRecord): void {
    if (this.#readers.get(this.#key) !== reader) return;
    // If the new record does not fit, the old one must not stand in for it.
    this.clear();
    attempt(() => this.#storage.setItem(this.#key, JSON.stringify(record)));
  }

  release(reader: AbortController, keepRecord: boolean): void {
    if (this.#readers.get(this.#key) !== reader) return;
    this.#readers.delete(this.#key);
    if (!keepRecord) this.clear();
  }

  clear(): void {
    attempt(() => this.#storage.removeItem(this.#key));
  }
}

/** Storage may be blocked or full. That costs the resume after a reload, never the turn. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
