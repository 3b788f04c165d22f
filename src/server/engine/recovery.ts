import { randomUUID } from 'node:crypto';
import type { TurnInStore } from '../../formats/chat-record';
import { GenkitChatError } from '../../genkit/errors';
import { fieldsOf } from '../../util/json';
import { InOrder } from '../../util/waiting';
import type { ChatAgent } from '../agent/chat-agent';
import { RERUN_MS } from '../agent/job';
import { AgentRun, type Ending } from '../agent/run';
import type { Caller } from '../caller';
import { isPublicError, serverStopped } from '../errors';
import { TurnFiles } from '../files';
import type { ChatAuth } from '../options';
import { type Head, isSilent, msSinceHeartbeat, type TurnStore } from '../store';
import { Feed } from './feed';
import {
  closedHeader,
  closedMessages,
  isRunning,
  offsetOfAnswer,
  sharedLength,
  turnOf,
  withHeartbeat,
  withKept,
  withTurn,
} from './heads';
import { afterTakeover } from './open-calls';
import { RunningTurn, type RunSetting } from './run-turn';
import type { Chat } from './stored-chat';
import { tellOfTurnEnd } from './turn-end';
import { guardTurn } from './turn-guard';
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
    const { token, recovery } = turnOf(head) ?? {};
    if (!isRunning(head) || !(isSilent(head, this.setting.heartbeatMs, stillMs) || recovery?.isReleased)) {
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
    // A turn that cannot be closed would lock its chat for good, so this read has no limit.
    const draft = await this.store.read(chat, head, offsetOfAnswer(head), Infinity);
    if (!draft || draft === 'too-large') {
      return undefined;
    }

    const ending = endingOfDead(head);
    const state = { messages: closedMessages(draft.state.messages ?? [], ending) };
    let isClosedHere = false;
    const close = (current: Head) => {
      // A heartbeat or a Stop may have come since the head was read.
      const isUnchanged = current.heartbeatAt === head.heartbeatAt && endingOfDead(current).kind === ending.kind;
      isClosedHere = isUnchanged && isRunning(current, turnOf(head)?.token);
      const lastSeen = { ...current, updatedAt: current.heartbeatAt };
      return isClosedHere ? closedHeader(withTurn(lastSeen, { isAbandoned: true }), ending) : undefined;
    };
    const after = await this.store.update(chat, head, close, { offset: draft.offset, state });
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

/** `given-up`: the turn has to be closed. Otherwise the head as it is afterwards, which may still be the dead turn's. */
type Fate = 'given-up' | { head: Head | undefined; isTakenOver?: boolean };

/** Takes over turns whose instance has died. */
export class Recovery {
  /** By name, the agents that this instance has been given. */
  readonly agents = new Map<string | undefined, ChatAgent>();
  private readonly takeovers = new InOrder();

  constructor(
    private readonly chatFor: (chatId: string, sender: Caller) => Chat,
    private readonly work: Work,
    private readonly setting: RunSetting,
  ) {}

  async takeOver(dead: Head): Promise<Fate> {
    const turn = turnOf(dead);
    if (!this.setting.recovery || !turn?.recovery || turn.isStopRequested || msSinceHeartbeat(dead) > RERUN_MS) {
      return 'given-up';
    }
    const agent = this.agents.get(dead.record?.agent);
    if (!agent || this.work.drainSignal.aborted) {
      return { head: dead };
    }
    const trying = this.takeovers.run(dead.chatId, () => this.tryToTakeOver(dead, turn, agent));
    this.work.add(trying);
    // What the app's `authOf` or `access` throws for the sender is not the looker's error. The next look tries again.
    return trying.catch((error: unknown) => {
      this.setting.errors.report(error);
      return { head: dead };
    });
  }

  /** For `onTurnEnd`, which has to hear of a sender who has been removed too. */
  async findLastAuth(userId: string | undefined): Promise<ChatAuth> {
    // Unset on a server without users, as in any other turn's hooks.
    return (userId && ((await this.authOf(userId)) ?? { userId })) as ChatAuth;
  }

  private async authOf(userId: string): Promise<ChatAuth | null | undefined> {
    const { authOf } = this.setting.recovery ?? {};
    return authOf ? authOf(userId) : { userId };
  }

  /** The chat for the turn's sender, or `undefined` if they may no longer write to it. */
  private async chatOfSender(dead: Head, userId: string | undefined, agent: ChatAgent): Promise<Chat | undefined> {
    const auth = userId === undefined ? undefined : await this.authOf(userId);
    if (userId !== undefined && !auth) {
      return undefined;
    }
    const chat = this.chatFor(dead.chatId, { userId, agentName: agent.name, context: auth ? { auth } : {} });
    try {
      await chat.assertAccess(dead);
      return chat;
    } catch (error) {
      return isPublicError(error) ? undefined : Promise.reject(error);
    }
  }

  private async tryToTakeOver(dead: Head, turn: TurnInStore, agent: ChatAgent): Promise<Fate> {
    const { errors, heartbeatMs, limits } = this.setting;
    const chat = await this.chatOfSender(dead, turn.sender, agent);
    if (!chat) {
      return 'given-up';
    }
    const isAsFound = (head: Head | undefined): head is Head =>
      head?.heartbeatAt === dead.heartbeatAt && turnOf(head)?.token === turn.token && !turnOf(head)?.isStopRequested;
    const head = await chat.readHead(dead.snapshotId);
    if (!isAsFound(head)) {
      return { head };
    }

    const slice = await chat.read(head, turn.recentFrom);
    const { offset } = slice;
    const { genkitChatBody, ...state } = slice.state;
    const draft = state.messages ?? [];
    const start = (turn.startsAt ?? 0) - offset;
    const reopened = afterTakeover(draft, start, dead.readAt);
    const recovery = reopened && this.nextAttempt(turn, offset + reopened.messages.length);
    if (!reopened || !recovery) {
      return 'given-up';
    }

    const feed = new Feed();
    const job = {
      ...reopened,
      offset,
      state: { ...state, messages: reopened.messages },
      takenOver: { start, usage: turn.usage, usageByModel: turn.usageByModel },
    };
    const surroundings = {
      feed,
      errors,
      limits,
      files: new TurnFiles(this.setting, chat.chatId),
      readEarlier: () => chat.readBackwards(slice),
    };
    const run = new AgentRun(chat.chatId, job, { ...surroundings, guard: guardTurn(chat, head, this.setting) });
    const messages = run.draft.messages();
    const kept = sharedLength(draft, messages);
    const token = randomUUID();
    const take = (current: Head) =>
      isAsFound(current) && !this.work.drainSignal.aborted
        ? withKept(withTurn(withHeartbeat(current), { token, heartbeatMs, recovery }), offset + kept)
        : undefined;
    const after = await chat.update(head, take, { offset: offset + kept, state: { messages: messages.slice(kept) } });
    if (!after || turnOf(after)?.token !== token) {
      return { head: after };
    }

    chat.context.body = fieldsOf(genkitChatBody);
    const info = await chat.info(after).catch(() => undefined);
    const begun = {
      kind: 'begun',
      head: after,
      run,
      content: { offset, state: { messages } },
      isSenderBehind: false,
      info,
    } as const;
    this.work.add(new RunningTurn(chat, agent, begun, feed, this.setting).play());
    return { head: after, isTakenOver: true };
  }

  /** Gives `undefined` once the turn has brought down too many instances in a row. A deploy is not its fault. */
  private nextAttempt({ recovery }: TurnInStore, progress: number): TurnInStore['recovery'] {
    const { takeovers = 0, attempts: before = 0, isReleased } = recovery ?? {};
    const attempts = (progress > (recovery?.progress ?? 0) ? 0 : before) + (isReleased ? 0 : 1);
    return attempts > (this.setting.recovery?.maxAttempts ?? 0)
      ? undefined
      : { takeovers: takeovers + 1, attempts, progress };
  }
}
