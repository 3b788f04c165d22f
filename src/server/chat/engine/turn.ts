import { randomUUID } from 'node:crypto';
import { versionsOf } from '../../../formats/chat-record';
import type { GenkitChatError } from '../../../genkit/genkit-chat-error';
import type { AgentResult } from '../../../genkit/protocol';
import { deferred, whenAborted, within } from '../../../util/waiting';
import { AgentRun, type Ending } from '../agent/agent-run';
import type { ChatAgent } from '../agent/chat-agent';
import { chatIsDeleted, type ErrorMask, publicError, tabIsBehind } from '../errors';
import type { Content, Head } from '../store/turn-store';
import type { Chat } from './chat';
import type { TurnCommand } from './command';
import { MISSED_HEARTBEATS, offsetOfAnswer } from './dead-turns';
import { decide, type Plan } from './decide/decide';
import { closedHeader, isRunning, resultOf, turnOf, unstoredResultOf } from './endings';
import { keepTrying } from './keep-trying';
import { storeLateResult } from './late-results';
import { Lease } from './lease';
import type { Lines, Place } from './lines';
import { readSituation } from './read-situation';
import { Feed } from './stream/feed';
import type { Followers } from './stream/followers';
import type { Streams } from './stream/streams';

/** What the turns of one chat server share. */
export interface TurnSetting {
  lines: Lines;
  streams: Streams;
  followers: Followers;
  errors: ErrorMask;
  heartbeatMs: number;
  keepsVersions: boolean;
}

/** The turn is stored, and holds the chat. */
interface Begun {
  head: Head;
  plan: Plan;
  run: AgentRun;
  content: Content;
  isSenderBehind: boolean;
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
      await ('plan' in claim ? this.run(claim) : this.join(claim));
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

  /** Takes the chat's lock, or gives the head of the turn that this request has had already. */
  private async claim(): Promise<Begun | Head> {
    const { chat, command, setting } = this;
    let latest = await setting.lines.arrive(chat);
    // No call is open while a turn runs, so an answer has nothing to wait for.
    const mayWait = command.kind !== 'answer-calls';
    if (mayWait && !this.repeats(latest)) {
      this.place = setting.lines.enter(chat, latest, this);
      latest = this.place.ahead ? await this.waitFor(this.place.ahead, latest) : latest;
    }

    for (;;) {
      if (latest && this.repeats(latest)) {
        return latest;
      }
      if (latest && isRunning(latest) && mayWait) {
        latest = await this.waitFor(chat.untilClosed(latest), latest);
        continue;
      }
      const attempt = await this.begin(latest);
      if (!('rival' in attempt)) {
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

  private async begin(latest: Head | undefined): Promise<Begun | Head | { rival: Head }> {
    const { chat, agent, command, setting } = this;
    const { requestId, retriesBy, lastAnswer } = command;
    // After a regenerate or an edit, the messages alone no longer show that a request has had its turn.
    const earlier = retriesBy === 'new-request' && (await chat.findTurn(requestId, latest, lastAnswer?.snapshotId));
    if (earlier) {
      return earlier;
    }

    const read = isRunning(latest) ? undefined : await readSituation(chat, latest, { ...setting, agent, command });
    const plan = read ? decide(read.situation, command) : 'behind';
    if (!read || plan === 'behind' || plan === 'answered') {
      const own = plan === 'answered' ? latest : await chat.findTurn(requestId, latest);
      return own ?? Promise.reject(tabIsBehind());
    }

    const { base } = read;
    const run = new AgentRun(plan, this.feed, setting.errors);
    const content = { offset: base.offset, state: { ...plan.state, messages: run.draft.messages() } };
    const { answerId, questionId } = plan;
    const startsAt = base.offset + (plan.state.messages?.length ?? 0);
    const turn = { requestId, answerId, questionId, token: this.token, startsAt, heartbeatMs: setting.heartbeatMs };
    const head = await chat
      .append(latest, { status: 'pending', turn, base, state: content.state })
      .catch((error: unknown) => this.storedDespite(error, latest));
    const isSenderBehind = lastAnswer?.snapshotId !== latest?.snapshotId;
    return isRunning(head, this.token) ? { head, plan, run, content, isSenderBehind } : { rival: head };
  }

  /** A write whose reply was lost may have been stored, and would then lock the chat until its heartbeats are missed. */
  private async storedDespite(cause: unknown, latest: Head | undefined): Promise<Head> {
    const { chat, token } = this;
    const { errors } = this.setting;
    const findOwn = () => chat.headOf(chat.idAfter(latest)).then((head) => (isRunning(head, token) ? head : undefined));
    const own = await findOwn().catch(() => {
      const error = publicError('UNAVAILABLE', 'The answer could not be begun.');
      const release = (head?: Head) => head && chat.update(head, (now) => closedHeader(now, { kind: 'failed', error }));
      keepTrying(() => findOwn().then(release), errors.report).catch(errors.report);
    });
    return own ?? Promise.reject(cause);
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
    void whenAborted(this.stopper.signal).then(() => run.stop());
    const { answerId } = plan;
    const version = versionsOf(plan.state).get(answerId);
    feed.add({ genkitChat: { stored: { answerId, snapshotId: head.snapshotId, version, isSenderBehind } } });
    const published = streams.publish(head, feed).catch(errors.report);
    this.acceptance.resolve(undefined);

    const lease = new Lease(chat, head, content, run);
    void lease.hold(heartbeatMs, errors.report);
    void whenAborted(lease.stopSignal).then(() => this.stop());
    const ending = await agent.run(run, chat, lease);
    const closed = await this.storeEnding(lease, ending);
    // First, so that a client which answers at once does not find this turn still in the line.
    this.close();
    feed.end(await this.resultOf(closed, head, run));

    const results = turnOf(closed)?.isAbandoned ? run.results() : run.resultsToCome();
    const stored = results.map(async (coming) => {
      const result = await coming;
      await (result && keepTrying(() => storeLateResult(chat, head, result, errors), errors.report));
    });
    await Promise.all([published, Promise.all(stored).catch(errors.report)]);
  }

  /** While the store is down, the client is told after a while, and the instance goes on trying. */
  private async storeEnding(lease: Lease, ending: Ending): Promise<Head | undefined> {
    const { errors, heartbeatMs } = this.setting;
    const closing = keepTrying(() => lease.close(ending), errors.report);
    const inTime = await within(heartbeatMs * MISSED_HEARTBEATS, Promise.allSettled([closing]));
    if (!inTime) {
      const error = publicError('UNAVAILABLE', 'The answer could not be stored yet. Load the chat again later.');
      this.feed.end(unstoredResultOf({ kind: 'failed', error }));
    }
    return closing;
  }

  private async resultOf(closed: Head | undefined, begun: Head, run: AgentRun): Promise<AgentResult> {
    const { chat, agent } = this;
    if (!closed || turnOf(closed)?.token !== this.token) {
      return unstoredResultOf({ kind: 'stopped' });
    }
    if (turnOf(closed)?.isAbandoned) {
      const { state } = await chat.read(closed, offsetOfAnswer(begun));
      return resultOf(closed, state.messages ?? [], { isStreamIncomplete: true });
    }
    const result = resultOf(
      closed,
      run.state().messages ?? [],
      run.hasUnsentChunks ? { isStreamIncomplete: true } : {},
    );
    return { ...result, message: await agent.shownMessageOf(run, chat.context) };
  }

  private close(): void {
    this.state = 'closed';
    this.place?.leave();
    this.closing.resolve();
  }
}
