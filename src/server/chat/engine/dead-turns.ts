import { GenkitChatError } from '../../../genkit/genkit-chat-error';
import type { Ending } from '../agent/agent-run';
import { serverStopped } from '../errors';
import type { Head, TurnStore } from '../store/turn-store';
import type { Chat } from './chat';
import {
  closedHeader,
  closedMessages,
  isRunning,
  MISSED_HEARTBEATS,
  msSinceHeartbeat,
  offsetOfAnswer,
  turnOf,
  withoutBody,
  withTurn,
} from './endings';
import type { Recovery } from './recovery';
import type { RunSetting } from './running-turn';
import { tellOfTurnEnd } from './turn-end';
import type { Work } from './work';

/** Deals with the turns whose instance has died, for whoever looks at their chat next. */
export class DeadTurns {
  constructor(
    private readonly store: TurnStore,
    private readonly recovery: Recovery,
    private readonly work: Work,
    private readonly setting: RunSetting,
  ) {}

  /** Gives the head as it is afterwards. `stillMs` is how long the caller has seen its heartbeat stand still. */
  async closeIfDead(chat: Chat, head: Head, stillMs = 0): Promise<Head | undefined> {
    return (await this.settle(chat, head, stillMs)).head;
  }

  async settle(chat: Chat, head: Head, stillMs = 0): Promise<{ head: Head | undefined; isTakenOver?: boolean }> {
    const { heartbeatMs = this.setting.heartbeatMs, token, recovery } = turnOf(head) ?? {};
    const isSilent = Math.max(msSinceHeartbeat(head), stillMs) > heartbeatMs * MISSED_HEARTBEATS;
    if (!isRunning(head) || !(isSilent || recovery?.isReleased)) {
      return { head };
    }
    // This instance can ask its own turns whether they live, whatever their heartbeat says.
    if (await this.setting.ownTurns.get(token)?.isAlive()) {
      return { head: await this.store.head(chat, head.snapshotId) };
    }
    const fate = await this.recovery.takeOver(head);
    return fate === 'given-up' ? { head: await this.close(chat, head) } : fate;
  }

  private async close(chat: Chat, head: Head): Promise<Head | undefined> {
    const draft = await this.store.read(chat, head, offsetOfAnswer(head));
    if (!draft) {
      return undefined;
    }

    const ending = endingOfDead(head);
    const state = { ...withoutBody(head), messages: closedMessages(draft.state.messages ?? [], ending) };
    let isClosedHere = false;
    const close = (current: Head) => {
      // A heartbeat or a Stop may have come since the head was read.
      const isUnchanged = current.heartbeatAt === head.heartbeatAt && endingOfDead(current).kind === ending.kind;
      isClosedHere = isUnchanged && isRunning(current, turnOf(head)?.token);
      const lastSeen = { ...current, updatedAt: current.heartbeatAt };
      return isClosedHere ? closedHeader(withTurn(lastSeen, { isAbandoned: true }), ending) : undefined;
    };
    const after = await this.store.update(chat, head.snapshotId, close, { offset: draft.offset, state });
    if (after && isClosedHere) {
      const text = `A turn of chat ${chat.chatId} missed its heartbeats, and was closed.`;
      this.setting.errors.report(new GenkitChatError('UNAVAILABLE', text));
      this.work.add(this.tellOfEnd(chat, after));
    }
    return after;
  }

  private tellOfEnd(chat: Chat, closed: Head): Promise<void> {
    const { sender = closed.record?.owner, recentFrom } = turnOf(closed) ?? {};
    const read = async () => ({
      chat: await chat.info(closed),
      auth: await this.recovery.findLastAuth(sender),
      messages: (await chat.read(closed, recentFrom)).state.messages ?? [],
    });
    return tellOfTurnEnd(closed, read, this.setting);
  }
}

function endingOfDead(dead: Head): Ending {
  const { requestId, token, isStopRequested } = turnOf(dead) ?? {};
  // Release 0.2 stores a switch of versions as a running turn that is its own request, and has no output to lose.
  if (requestId === token) {
    return { kind: 'finished', finishReason: undefined };
  }
  return isStopRequested ? { kind: 'stopped' } : { kind: 'failed', error: serverStopped() };
}
