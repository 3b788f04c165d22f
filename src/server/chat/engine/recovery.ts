import { randomUUID } from 'node:crypto';
import type { TurnInStore } from '../../../formats/chat-record';
import { InOrder } from '../../../util/in-order';
import { fieldsOf } from '../../../util/json';
import { AgentRun } from '../agent/agent-run';
import type { ChatAgent } from '../agent/chat-agent';
import { RERUN_MS } from '../agent/job';
import type { Caller } from '../caller';
import { isPublicError } from '../errors';
import { TurnFiles } from '../files/turn-files';
import type { ChatAuth } from '../hooks';
import type { Head } from '../store/turn-store';
import type { Chat } from './chat';
import { afterTakeover } from './decide/reruns';
import { msSinceHeartbeat, turnOf, withHeartbeat, withKept, withTurn } from './endings';
import { RunningTurn, type RunSetting } from './running-turn';
import { Feed } from './stream/feed';
import { sharedLength } from './succession';
import type { Work } from './work';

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
    const { errors, files, heartbeatMs } = this.setting;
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

    const {
      offset,
      state: { genkitChatBody, ...state },
    } = await chat.read(head, turn.recentFrom);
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
      takenOver: { start, usage: turn.usage },
    };
    const run = new AgentRun(chat.chatId, job, { feed, errors, files: new TurnFiles(files, chat.chatId) });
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
