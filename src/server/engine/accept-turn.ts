import { randomUUID } from 'node:crypto';
import type { Command } from '../../formats/command';
import type { GenkitChatError } from '../../genkit/errors';
import { deferred, InOrder, ignore, onAbort, unlessAborted } from '../../util/waiting';
import type { ChatAgent } from '../agent/chat-agent';
import { chatIsDeleted, publicError, shuttingDown, tabIsBehind } from '../errors';
import type { Head } from '../store';
import { beginTurn, type Repeated } from './begin-turn';
import { Feed } from './feed';
import { isRunning, turnOf } from './heads';
import { type Begun, RunningTurn, type RunSetting } from './run-turn';
import { steerWhileWaiting } from './steering';
import type { Chat } from './stored-chat';
import type { Followers } from './streams';
import { toUnstoredResult } from './turn-end';

const MAX_WAITING = 8;

/** What the turns of one chat server share. */
export interface TurnSetting extends RunSetting {
  lines: Lines;
  followers: Followers;
  /** Aborts once the instance takes no more turns. */
  drainSignal: AbortSignal;
}

/** One command on its way through the engine: it waits for the chat, is stored, runs and is closed. Its client may leave. */
export class Turn {
  readonly feed = new Feed();
  private readonly token = randomUUID();
  private readonly acceptance = deferred<GenkitChatError | undefined>();
  /** Resolves once the turn is stored or begins to wait, or with the error that refuses it. */
  readonly accepted = this.acceptance.promise;
  private readonly storing = deferred<Head | GenkitChatError>();
  /** Resolves with the turn in the store, also if the request has had it earlier, or with the error that refuses it. */
  readonly stored = this.storing.promise;
  private readonly closing = deferred();
  readonly closed = this.closing.promise;
  private readonly stopper = new AbortController();
  private state: 'arriving' | 'waiting' | 'running' | 'stopping' | 'closed' = 'arriving';
  private place: PlaceInLine | undefined;

  constructor(
    private readonly chat: Chat,
    private readonly agent: ChatAgent,
    private readonly command: Command,
    private readonly setting: TurnSetting,
  ) {}

  get holdsChat(): boolean {
    return this.state === 'running' || this.state === 'stopping';
  }

  /** Resolves once the turn has nothing left to store. Never rejects. */
  async play(): Promise<void> {
    try {
      const claim = await this.claim();
      this.storing.resolve(claim.head);
      await (claim.kind === 'begun' ? this.run(claim) : this.join(claim.head));
    } catch (cause) {
      const error = await this.setting.errors.mask(cause);
      this.acceptance.resolve(error);
      this.storing.resolve(error);
      this.close();
      this.feed.end(toUnstoredResult({ kind: 'failed', error }));
    }
  }

  /** A turn that is still waiting ends its stream at once, and stores its question when the chat is free. */
  stop(): void {
    this.stopper.abort();
    if (this.state === 'running') {
      this.state = 'stopping';
    } else if (this.state === 'waiting') {
      this.feed.end(toUnstoredResult({ kind: 'stopped' }));
    }
  }

  /** Takes the chat's lock, or gives the head of the turn that this request has had already. */
  private async claim(): Promise<Begun | Repeated> {
    const { chat, agent, command, setting, token, feed } = this;
    this.assertIsNotDraining();
    let latest = await setting.lines.arrive(chat);
    // No call is open while a turn runs, so an answer has nothing to wait for.
    const mayWait = command.kind !== 'answer';
    if (mayWait && !this.repeats(latest)) {
      this.place = setting.lines.enter(chat, latest, this);
      latest = this.place.ahead ? await this.waitFor(this.place.ahead, latest) : latest;
    }

    for (;;) {
      if (latest && this.repeats(latest)) {
        return { kind: 'repeated', head: latest };
      }
      this.assertIsNotDraining();
      if (latest && isRunning(latest) && mayWait) {
        latest = await this.waitFor(chat.untilClosed(latest, setting.drainSignal), latest);
        continue;
      }
      const attempt = await beginTurn(chat, latest, { ...setting, agent, command, token, feed });
      if (attempt.kind !== 'outrun') {
        return attempt;
      }
      latest = attempt.rival;
    }
  }

  private repeats(latest: Head | undefined): boolean {
    return turnOf(latest)?.requestId === this.command.requestId;
  }

  private async waitFor(turnsAhead: Promise<unknown>, before: Head | undefined): Promise<Head | undefined> {
    this.state = 'waiting';
    this.acceptance.resolve(undefined);
    if (this.stopper.signal.aborted) {
      this.stop();
    }
    const { chat, command, setting } = this;
    const waiting = new AbortController();
    if (command.kind === 'ask' && command.steers) {
      steerWhileWaiting(chat, command.requestId, setting.heartbeatMs, waiting.signal).catch(setting.errors.report);
    }
    await unlessAborted(turnsAhead, setting.drainSignal).finally(() => waiting.abort());
    this.assertIsNotDraining();
    this.state = 'arriving';
    const latest = await this.chat.latest();
    if (before && !latest) {
      throw chatIsDeleted();
    }
    return latest;
  }

  private assertIsNotDraining(): void {
    if (this.setting.drainSignal.aborted) {
      throw shuttingDown();
    }
  }

  private async join(earlier: Head): Promise<void> {
    const following = new AbortController();
    const feed = await this.setting.followers.follow(this.chat, earlier, following.signal);
    if (!feed) {
      throw tabIsBehind();
    }
    this.acceptance.resolve(undefined);
    // A Stop for this request has to reach the turn that runs, so this one steps aside.
    this.close();
    void feed.copyTo(this.feed).finally(() => following.abort());
  }

  private run(begun: Begun): Promise<void> {
    const running = new RunningTurn(this.chat, this.agent, begun, this.feed, this.setting);
    this.state = this.stopper.signal.aborted ? 'stopping' : 'running';
    onAbort(this.stopper.signal, () => running.stop());
    void running.freed.then(() => this.close());
    this.acceptance.resolve(undefined);
    return running.play();
  }

  private close(): void {
    this.state = 'closed';
    this.place?.leave();
    this.closing.resolve();
  }
}

interface PlaceInLine {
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
