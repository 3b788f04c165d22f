import type { GenkitChatTransportConfig, TurnStorage } from './config';
import { isTurnRecord, type TurnRecord } from './turn-record';

const items = new Map<string, string>();
const memory: TurnStorage = {
  getItem: (key) => items.get(key),
  setItem: (key, value) => items.set(key, value),
  removeItem: (key) => items.delete(key),
};

export type TurnSlot = ReturnType<typeof slotOf>;

/** One chat's place in `storage`. */
export function slotOf(config: GenkitChatTransportConfig, chatId: string) {
  const storage = config.storage ?? attempt(() => sessionStorage) ?? memory;
  const key = `genkit-chat:${config.url}:${chatId}`;

  return {
    key,
    get(): TurnRecord | undefined {
      const value: unknown = attempt(() => JSON.parse(storage.getItem(key) ?? '0'));
      return isTurnRecord(value) ? value : undefined;
    },
    set(record?: TurnRecord): void {
      attempt(() => {
        // If the new record does not fit, the old one must not stand in for it.
        storage.removeItem(key);
        if (record) storage.setItem(key, JSON.stringify(record));
      });
    },
  };
}

/** Storage may be missing, blocked, full or damaged. That costs the resume after a reload, never the turn. */
function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
