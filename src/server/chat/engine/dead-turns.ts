import { GenkitChatError } from '../../../genkit/genkit-chat-error';
import type { Ending } from '../agent/agent-run';
import { type ErrorMask, publicError } from '../errors';
import type { ChatRef, Head, TurnStore } from '../store/turn-store';
import { closedHeader, closedMessages, isRunning, turnOf, withTurn } from './endings';

export const MISSED_HEARTBEATS = 3;

/** Closes the turns whose instance has died, for whoever looks at their chat next. */
export class DeadTurns {
  /** By token. This instance can ask its own turns whether they live, whatever their heartbeat says. */
  readonly ownTurns = new Map<string | undefined, { isAlive(): Promise<boolean> }>();

  constructor(
    private readonly store: TurnStore,
    private readonly heartbeatMs: number,
    private readonly errors: ErrorMask,
  ) {}

  /** Gives the head as it is afterwards. `stillMs` is how long the caller has seen its heartbeat stand still. */
  async closeIfDead(chat: ChatRef, head: Head, stillMs = 0): Promise<Head | undefined> {
    if (!this.isDead(head, stillMs)) {
      return head;
    }
    if (await this.ownTurns.get(turnOf(head)?.token)?.isAlive()) {
      return this.store.head(chat, head.snapshotId);
    }
    const draft = await this.store.read(chat, head, offsetOfAnswer(head));
    if (!draft) {
      return undefined;
    }

    const ending = endingOf(head);
    const messages = closedMessages(draft.state.messages ?? [], ending);
    const close = (current: Head) => {
      // A heartbeat or a Stop may have come since the head was read.
      const isUnchanged = current.heartbeatAt === head.heartbeatAt && endingOf(current).kind === ending.kind;
      const isDue = isUnchanged && isRunning(current, turnOf(head)?.token);
      return isDue ? closedHeader(withTurn(current, { isAbandoned: true }), ending) : undefined;
    };
    const after = await this.store.update(chat, head.snapshotId, close, { offset: draft.offset, state: { messages } });
    if (turnOf(after)?.isAbandoned) {
      const text = `A turn of chat ${chat.chatId} missed its heartbeats, and was closed.`;
      this.errors.report(new GenkitChatError('UNAVAILABLE', text));
    }
    return after;
  }

  private isDead(head: Head, stillMs: number): boolean {
    const { heartbeatMs = this.heartbeatMs } = turnOf(head) ?? {};
    const silentMs = Math.max(head.readAt - (Date.parse(head.heartbeatAt ?? '') || 0), stillMs);
    return isRunning(head) && silentMs > heartbeatMs * MISSED_HEARTBEATS;
  }
}

/** A turn that goes on in an earlier answer may have added nothing, so the message before its own counts too. */
export function offsetOfAnswer(running: Head): number {
  return Math.max((turnOf(running)?.startsAt ?? 0) - 1, 0);
}

function endingOf(dead: Head): Ending {
  const { requestId, token, isStopRequested } = turnOf(dead) ?? {};
  // Release 0.2 stores a switch of versions as a running turn that is its own request, and has no output to lose.
  if (requestId === token) {
    return { kind: 'finished', finishReason: undefined };
  }
  if (isStopRequested) {
    return { kind: 'stopped' };
  }
  return { kind: 'failed', error: publicError('UNAVAILABLE', 'The server stopped before the answer was complete.') };
}
