import type { StreamManager } from 'genkit/beta';
import type { AccessLevel } from '../../formats/chat-wire';
import type { Command } from '../../formats/command';
import type { StreamName } from '../../formats/ids';
import { sleep, within } from '../../util/waiting';
import type { ChatAgent } from '../agent/chat-agent';
import { TOOL_GRACE_MS } from '../agent/run';
import type { Caller } from '../caller';
import { unlessDeleted } from '../errors';
import { UserQuota } from '../limits';
import type { Head, TurnStore } from '../store';
import { Lines, Turn, type TurnSetting } from './accept-turn';
import { Feed } from './feed';
import { attemptOf, isRunning, turnOf, withTurn } from './heads';
import { DeadTurns, Recovery } from './recovery';
import type { Rules } from './rules';
import { Chat } from './stored-chat';
import { Followers, Streams } from './streams';
import { streamIsGone, toUnstoredResult } from './turn-end';
import { Work } from './work';

/** How long a turn may take to reach the store: its page was reloaded just after sending, or it waited on another instance. */
const ARRIVAL_PATIENCE_MS = 1000;
const ARRIVAL_POLL_MS = 100;

const STOP_PATIENCE_MS = TOOL_GRACE_MS + 2000;

interface EngineOptions extends Rules {
  store: TurnStore;
  streamManager: StreamManager | undefined;
  waitUntil(turn: Promise<void>): void;
}

/** Runs, joins and stops the turns of one chat server. It knows nothing of HTTP. */
export class Engine {
  readonly work: Work;
  readonly recovery: Recovery;
  private readonly deadTurns: DeadTurns;
  private readonly setting: TurnSetting;
  /** By `keyOf`, the turns that this instance has accepted and not yet closed. */
  private readonly turns = new Map<string, Turn>();
  private readonly turnQuota: UserQuota;

  constructor(private readonly options: EngineOptions) {
    this.turnQuota = new UserQuota(options.limits, 'turnsPerUser');
    const streams = new Streams(options.streamManager);
    const followers = new Followers(streams, options.errors);
    const ownTurns: TurnSetting['ownTurns'] = new Map();
    this.work = new Work(ownTurns, options.waitUntil);
    const { drainSignal, releaseSignal } = this.work;
    this.setting = { ...options, lines: new Lines(), streams, followers, ownTurns, drainSignal, releaseSignal };
    this.recovery = new Recovery((chatId, sender) => this.chat(chatId, sender, 'write'), this.work, this.setting);
    this.deadTurns = new DeadTurns(options.store, this.recovery, this.work, this.setting);
  }

  chat(chatId: string, caller: Caller, needed: AccessLevel | undefined): Chat {
    return new Chat(chatId, caller, needed, {
      store: this.options.store,
      rules: this.options,
      deadTurns: this.deadTurns,
    });
  }

  findChatId(snapshotId: string, caller: Caller): Promise<string | undefined> {
    return this.options.store.findChatId(snapshotId, caller.context);
  }

  /** Gives the turn once it is stored or begins to wait. */
  async submit(chat: Chat, agent: ChatAgent, command: Command): Promise<Pick<Turn, 'feed' | 'stored'>> {
    await agent.assertUsesOurStore(chat.context);
    // Chromium sends a POST again by itself when its connection drops before the headers.
    const known = this.ownTurn(chat, command.requestId);
    const turn = known ?? this.start(chat, agent, command);
    if (known) {
      await chat.peek();
    }
    const refusal = await turn.accepted;
    return refusal ? Promise.reject(refusal) : turn;
  }

  /** Closes or takes over the dead turns of all chats, and gives how many it has taken over. */
  async recover(): Promise<number> {
    let count = 0;
    for (const head of (!this.work.drainSignal.aborted && (await this.options.store.running?.())) || []) {
      const chat = this.chat(head.chatId, { context: {}, userId: undefined, agentName: undefined }, undefined);
      const settled = await this.deadTurns.settle(chat, head).catch(this.options.errors.report);
      count += Number(settled?.isTakenOver ?? false);
    }
    return count;
  }

  /** The stream of an earlier request, from its start, or `undefined` if there is none. `signal` tells that the client has left. */
  async rejoin(chat: Chat, stream: StreamName, signal: AbortSignal): Promise<Feed | undefined> {
    const { key: requestId, attempt } = stream;
    const deadline = performance.now() + Math.min(ARRIVAL_PATIENCE_MS, this.options.heartbeatMs);
    for (;;) {
      const latest = await chat.latest();
      const stored = await chat.findTurn(requestId, latest);
      if (stored) {
        return attemptOf(stored) === attempt ? this.setting.followers.follow(chat, stored, signal) : undefined;
      }
      const own = this.ownTurn(chat, requestId);
      if (own) {
        return own.feed;
      }
      if (latest && isRunning(latest)) {
        return this.rejoinAfter(latest, chat, stream, signal);
      }
      if (performance.now() >= deadline || signal.aborted) {
        return undefined;
      }
      await sleep(ARRIVAL_POLL_MS, signal);
    }
  }

  /**
   * Stops the named turn, or without a name whichever is running, and waits a while for it to be stored.
   * Gives false if this instance and the store know of no such turn yet.
   */
  async stop(chat: Chat, requestId: string | undefined): Promise<boolean> {
    const own = requestId === undefined ? undefined : this.ownTurn(chat, requestId);
    if (own) {
      // Without `access`, a turn's sender is its chat's owner for good. That saves a Stop the wait for the store.
      await (this.options.access && chat.peek());
      own.stop();
      await within(STOP_PATIENCE_MS, own.feed.ended);
      return true;
    }
    // A dead turn that is about to be stopped must not be taken over first.
    const latest = await chat.peek().catch(unlessDeleted);
    const named = requestId === undefined ? latest : await chat.findTurn(requestId, latest);
    if (named && isRunning(named)) {
      const stopping = await chat.update(named, (current) => withTurn(current, { isStopRequested: true }));
      if (isRunning(stopping) && !turnOf(stopping)?.isStopRequested) {
        // Another instance has just taken it over.
        return this.stop(chat, requestId);
      }
      await chat.untilClosed(named, AbortSignal.timeout(STOP_PATIENCE_MS));
    }
    return turnOf(named) !== undefined;
  }

  /** Stops this instance's turn in a chat that has been deleted. Another instance learns of that from the store. */
  async stopAfterDelete(latest: Head): Promise<void> {
    const turn = this.setting.ownTurns.get(turnOf(latest)?.token);
    turn?.stop();
    await within(STOP_PATIENCE_MS, Promise.resolve(turn?.feed.ended));
  }

  private start(chat: Chat, agent: ChatAgent, command: Command): Turn {
    const free = this.turnQuota.take(command.isFromServer ? undefined : chat.caller.userId);
    const turn = new Turn(chat, agent, command, this.setting);
    const key = keyOf(chat, command.requestId);
    this.turns.set(key, turn);
    void turn.closed.then(() => this.turns.delete(key)).then(free);
    this.work.add(turn.play());
    return turn;
  }

  private ownTurn(chat: Chat, requestId: string): Turn | undefined {
    return this.turns.get(keyOf(chat, requestId));
  }

  /** The request may be waiting, on another instance, for the turn that runs. */
  private rejoinAfter(running: Head, chat: Chat, stream: StreamName, signal: AbortSignal): Feed {
    const feed = new Feed();
    const copy = async () => {
      await chat.untilClosed(running, signal);
      const rejoined = signal.aborted ? undefined : await this.rejoin(chat, stream, signal);
      await (rejoined?.copyTo(feed) ?? Promise.reject(streamIsGone()));
    };
    copy().catch(async (cause: unknown) => {
      feed.end(toUnstoredResult({ kind: 'failed', error: await this.options.errors.mask(cause) }));
    });
    return feed;
  }
}

/** The key holds the caller, so nobody finds another's turn. */
function keyOf({ caller, chatId }: Chat, requestId: string): string {
  return JSON.stringify([caller.userId, caller.agentName, chatId, requestId]);
}
