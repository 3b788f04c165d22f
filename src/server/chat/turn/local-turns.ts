import type { StoredChat } from '../store/stored-chat';
import type { Turn } from './turn';

/** The turns that this instance has accepted and not yet ended, waiting ones included. */
export class LocalTurns {
  private readonly byRequest = new Map<string, Turn>();
  private readonly tokens = new Set<string>();

  /** The key holds the caller, so nobody finds another's turn. */
  find(chat: StoredChat, requestId: string): Turn | undefined {
    return this.byRequest.get(keyOf(chat, requestId));
  }

  isRunningHere(token: string): boolean {
    return this.tokens.has(token);
  }

  /** Gives the function that removes the turn again. */
  add(chat: StoredChat, requestId: string, turn: Turn): () => void {
    const key = keyOf(chat, requestId);
    this.byRequest.set(key, turn);
    this.tokens.add(turn.token);
    return () => {
      // A retry may have taken the key since.
      if (this.byRequest.get(key) === turn) {
        this.byRequest.delete(key);
      }
      this.tokens.delete(turn.token);
    };
  }
}

function keyOf({ caller, sessionId }: StoredChat, requestId: string): string {
  return JSON.stringify([caller.owner, caller.agentName, sessionId, requestId]);
}
