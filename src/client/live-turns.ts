import type { TurnRecord } from '../formats/turn-record';
import type { GenkitChatTransportConfig } from './config';
import type { ChatStorage } from './storage';

/** A turn that this page streams, as the page's other turns and `transport.stop` see it. */
interface LiveTurn {
  readonly storage: ChatStorage;
  readonly record: TurnRecord;
  stop(config: GenkitChatTransportConfig): Promise<void>;
  abort(how: { stopsServer: boolean }): void;
}

/** The turns that this page streams, by chat. Apps build a transport on every render, so they cannot live there. */
const turnsByChat = new Map<string, Set<LiveTurn>>();

export function addLiveTurn(turn: LiveTurn): void {
  const { key } = turn.storage;
  turnsByChat.set(key, (turnsByChat.get(key) ?? new Set()).add(turn));
}

export function removeLiveTurn(turn: LiveTurn): void {
  const turns = turnsByChat.get(turn.storage.key);
  turns?.delete(turn);
  if (turns?.size === 0) {
    turnsByChat.delete(turn.storage.key);
  }
}

/** The turns of this page that show the same stream as `turn`. */
export function otherReadersOf(turn: LiveTurn): LiveTurn[] {
  const { requestId, isFollowed } = turn.record;
  return liveTurnsOf(turn.storage).filter((other) => {
    const isSamePage = other.storage.storage === turn.storage.storage || (!isFollowed && !other.record.isFollowed);
    return other !== turn && other.record.requestId === requestId && isSamePage;
  });
}

/** Oldest first. */
export function liveTurnsOf({ key }: ChatStorage): LiveTurn[] {
  return [...(turnsByChat.get(key) ?? [])];
}
