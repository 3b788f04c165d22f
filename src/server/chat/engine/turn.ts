import { randomUUID } from 'node:crypto';
import { versionsOf } from '../../../formats/chat-record';
import type { GenkitChatError } from '../../../genkit/genkit-chat-error';
import type { AgentResult } from '../../../genkit/protocol';
import { deferred, onAbort, within } from '../../../util/waiting';
import type { AgentRun } from '../agent/agent-run';
import type { ChatAgent } from '../agent/chat-agent';
import { chatIsDeleted, publicError, tabIsBehind } from '../errors';
import type { Head } from '../store/turn-store';
import { type Begun, beginTurn, type Repeated } from './begin-turn';
import type { Chat } from './chat';
import type { TurnCommand } from './command';
import { MISSED_HEARTBEATS, offsetOfAnswer } from './dead-turns';
import { isRunning, turnOf } from './endings';
import { keepTrying } from './keep-trying';
import { storeLateResults } from './late-results';
import { Lease } from './lease';
import type { Lines, Place } from './lines';
import { resultOf, resultOfDeleted, unstoredResultOf } from './results';
import type { Rules } from './rules';
import { Feed } from './stream/feed';
import type { Followers } from './stream/followers';
import type { Streams } from './stream/streams';
import { revisionOf } from './view/revision';

/** What the turns of one chat server share. */
export interface TurnSetting extends Rules {
  lines: Lines;
  streams: Streams;
  followers: Followers;
}

/** One command on its way through the engine: it waits for the chat, is stored, runs and is closed. Its client may leave. */
export class Turn {
  readonly feed = new Feed();
  readonly token = randomUUID();
  private readonly acceptance = deferred<GenkitChatError | undefined>();
  /** Resolves once the turn is stored or begins to wait, or with the error that refuses it. */
  readonly accepted = this.acceptance.promise;
  private readonly closing = deferred();
  readonly closed = this.closing.promise;
  private readonly stopper = new AbortController();
  /** docs/architecture.md has the diagram. */
  private state: 'arriving' | 'waiting' | 'running' | 'stopping' | 'closed' = 'arriving';
  private place: Place | undefined;
  /** Set while the store has not taken the turn's end, and the client has been told so. */
  private overdueEnd: (() => Promise<unknown>) | undefined;

  constructor(
    private readonly chat: Chat,
    private readonly agent: ChatAgent,
    private readonly command: TurnCommand,
    private readonly setting: TurnSetting,
  ) {}

  get holdsChat(): boolean {
    return this.state === 'running' || this.state === 'stopping';
  }

  /** Resolves once the turn has nothing left to store. Never rejects. */
  async play(): Promise<void> {
    try {
      const claim = await this.claim();
      await (claim.kind === 'begun' ? this.run(claim) : this.join(claim.head));
    } catch (cause) {
      const error = await this.setting.errors.mask(cause);
      this.acceptance.resolve(error);
      this.close();
      this.feed.end(unstoredResultOf({ kind: 'failed', error }));
    }
  }

  /** A turn that is still waiting ends its stream at once, and stores its question when the chat is free. */
  stop(): void {
    this.stopper.abort();
    if (this.state === 'running') {
      this.state = 'stopping';
    } else if (this.state === 'waiting') {
      this.feed.end(unstoredResultOf({ kind: 'stopped' }));
    }
  }

  /** A turn whose end the store will never take must not keep its chat locked, so that end gets one last try. */
  async isAlive(): Promise<boolean> {
    const [lastTry] = await Promise.allSettled([this.overdueEnd?.()]);
    return lastTry.status === 'fulfilled';
  }

  /** Takes the chat's lock, or gives the head of the turn that this request has had already. */
  private async claim(): Promise<Begun | Repeated> {
    const { chat, agent, command, setting, token, feed } = this;
    let latest = await setting.lines.arrive(chat);
    // No call is open while a turn runs, so an answer has nothing to wait for.
    const mayWait = command.kind !== 'answer-calls';
    if (mayWait && !this.repeats(latest)) {
      this.place = setting.lines.enter(chat, latest, this);
      latest = this.place.ahead ? await this.waitFor(this.place.ahead, latest) : latest;
    }

    for (;;) {
      if (latest && this.repeats(latest)) {
        return { kind: 'repeated', head: latest };
      }
      if (latest && isRunning(latest) && mayWait) {
        latest = await this.waitFor(chat.untilClosed(latest), latest);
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
    const { requestId, retriesBy } = this.command;
    const isRetry = retriesBy === 'repeating' && latest?.finishReason === 'failed';
    return turnOf(latest)?.requestId === requestId && !isRetry;
  }

  private async waitFor(turnsAhead: Promise<unknown>, before: Head | undefined): Promise<Head | undefined> {
    this.state = 'waiting';
    this.acceptance.resolve(undefined);
    if (this.stopper.signal.aborted) {
      this.stop();
    }
    await turnsAhead;
    this.state = 'arriving';
    const latest = await this.chat.latest();
    if (before && !latest) {
      throw chatIsDeleted();
    }
    return latest;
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

  private async run({ head, plan, run, content, isSenderBehind }: Begun): Promise<void> {
    const { chat, agent, feed } = this;
    const { streams, errors, heartbeatMs } = this.setting;
    this.state = this.stopper.signal.aborted ? 'stopping' : 'running';
    onAbort(this.stopper.signal, () => run.stop());
    const { answerId } = plan;
    const version = versionsOf(plan.state).get(answerId);
    feed.add({
      genkitChat: {
        stored: { answerId, snapshotId: head.snapshotId, version, isSenderBehind, revision: revisionOf(head) },
      },
    });
    const published = streams.publish(head, feed).catch(errors.report);
    this.acceptance.resolve(undefined);

    const lease = new Lease(chat, head, content, run);
    void lease.hold(heartbeatMs, errors.report);
    onAbort(lease.stopSignal, () => this.stop());
    const ending = await agent.run(run, chat.context, lease);
    const closed = await this.storeEnding(() => lease.close(ending)).catch(
      (error: unknown) => void errors.report(error),
    );
    // First, so that a client which answers at once does not find this turn still in the line.
    this.close();
    const isOwnEnd = closed && !turnOf(closed)?.isAbandoned;
    const late = storeLateResults(chat, head, isOwnEnd ? run.resultsToCome() : run.results(), errors);
    feed.end(await this.resultOf(closed, head, run));
    if (!closed && !(await chat.headOf(head.snapshotId))) {
      await run.files.removeAfterDelete();
    }
    await Promise.all([published, late]);
  }

  /** While the store is down, the client is told after a while, and the instance goes on trying. */
  private async storeEnding(storeEnd: () => Promise<Head | undefined>): Promise<Head | undefined> {
    const { errors, heartbeatMs } = this.setting;
    const storing = keepTrying(storeEnd, errors.report);
    if (!(await within(heartbeatMs * MISSED_HEARTBEATS, Promise.allSettled([storing])))) {
      const error = publicError('UNAVAILABLE', 'The answer could not be stored yet. Load the chat again later.');
      this.overdueEnd = storeEnd;
      this.close();
      this.feed.end(unstoredResultOf({ kind: 'failed', error }));
    }
    return storing;
  }

  private async resultOf(closed: Head | undefined, begun: Head, run: AgentRun): Promise<AgentResult> {
    const { chat, agent } = this;
    if (!closed || turnOf(closed)?.token !== this.token) {
      return resultOfDeleted();
    }
    if (turnOf(closed)?.isAbandoned) {
      const { state } = await chat.read(closed, offsetOfAnswer(begun));
      return resultOf(closed, state.messages ?? [], { isStreamIncomplete: true });
    }
    const result = resultOf(closed, run.state().messages ?? [], run);
    return { ...result, message: await agent.shownMessageOf(run, chat.context) };
  }

  private close(): void {
    this.state = 'closed';
    this.place?.leave();
    this.closing.resolve();
  }
}
