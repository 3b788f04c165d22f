import { InOrder } from '../../../util/in-order';
import { deferred, ignore } from '../../../util/waiting';
import { publicError } from '../errors';
import type { Head } from '../store/turn-store';
import type { Chat } from './chat';
import { isRunning } from './endings';

const MAX_WAITING = 8;

export interface PlaceInLine {
  /** Resolves once the turns ahead have left. Unset at the front. */
  ahead: Promise<unknown> | undefined;
  leave(): void;
}

interface Entry {
  turn: { readonly holdsChat: boolean };
  left: Promise<void>;
}

/** This instance's turns for each chat, in order of arrival. Only the one at the front reads the store. */
export class Lines {
  private readonly lines = new Map<string, Set<Entry>>();
  private readonly arrivals = new InOrder();

  /** The chat's latest head. Callers get theirs in the order in which they asked, whichever read was faster. */
  arrive(chat: Chat): Promise<Head | undefined> {
    const reading = chat.latest();
    reading.catch(ignore);
    return this.arrivals.run(chat.chatId, () => reading);
  }

  enter(chat: Chat, latest: Head | undefined, turn: Entry['turn']): PlaceInLine {
    // A store that keeps users apart may hold this chat id once for each of them.
    const key = JSON.stringify([latest?.record?.owner ?? chat.caller.userId, chat.chatId]);
    const line = this.lines.get(key) ?? new Set();
    const ahead = [...line];
    const doesFrontWait = isRunning(latest) && !ahead[0]?.turn.holdsChat;
    if (ahead.length - (doesFrontWait ? 0 : 1) >= MAX_WAITING) {
      throw publicError('RESOURCE_EXHAUSTED', `${MAX_WAITING} messages are waiting for this chat. Try again later.`);
    }

    const left = deferred();
    const entry = { turn, left: left.promise };
    this.lines.set(key, line.add(entry));
    return {
      ahead: ahead.length > 0 ? Promise.all(ahead.map(({ left }) => left)) : undefined,
      leave: () => {
        left.resolve();
        if (line.delete(entry) && line.size === 0) {
          this.lines.delete(key);
        }
      },
    };
  }
}
