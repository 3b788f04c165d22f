import { type ChatState, readVersions } from '../../formats/chat-record';
import { readOutcome, readStamp } from '../../formats/stamp';
import { keyOfCall } from '../../genkit/call-queue';
import { GenkitChatError } from '../../genkit/errors';
import { isResponse } from '../../genkit/parts';
import type { AgentResult, Message, Part, ResponsePart } from '../../genkit/protocol';
import { deferred, ignore, onAbort, sleep, within } from '../../util/waiting';
import type { ChatAgent } from '../agent/chat-agent';
import type { AgentRun, Ending } from '../agent/run';
import { recentFromIn } from '../agent/summary';
import { type ErrorMask, publicError, serverStopped, unlessDeleted } from '../errors';
import type { ChatInfo } from '../options';
import { type Content, type Head, type Header, MISSED_HEARTBEATS } from '../store';
import type { Feed } from './feed';
import {
  canGoOn,
  closedHeader,
  closedMessages,
  isRunning,
  isSameSnapshot,
  offsetOfAnswer,
  revisionOf,
  sharedLength,
  turnOf,
  withHeartbeat,
  withKept,
  withTurn,
} from './heads';
import { authOf, type Rules } from './rules';
import type { Chat } from './stored-chat';
import type { Streams } from './streams';
import { resultOfDeleted, resultOfLostStream, tellOfTurnEnd, toResult, toUnstoredResult } from './turn-end';
import { keepTrying, repeat } from './work';

/** The turn is stored, and holds the chat. */
export interface Begun {
  kind: 'begun';
  head: Head;
  run: AgentRun;
  /** What it was stored with. */
  content: Content;
  isSenderBehind: boolean;
  /** The chat as the hooks saw it at the start, for `onTurnEnd` after a delete. */
  info: ChatInfo | undefined;
}

export interface RunSetting extends Rules {
  streams: Streams;
  /** By token, the turns that this instance runs. */
  ownTurns: Map<string | undefined, RunningTurn>;
  /** Aborts once the instance has to let its turns go. Another takes each over if it may, and otherwise it fails. */
  releaseSignal: AbortSignal;
}

/** A stored turn, from the agent's start until the store has its end. */
export class RunningTurn {
  private readonly freeing = deferred();
  /** Resolves once the turn no longer holds its chat. */
  readonly freed = this.freeing.promise;
  private readonly finishing = deferred();
  /** Resolves once its end is stored and told. A tool that is still running may store its result later. */
  readonly finished = this.finishing.promise;
  private readonly chat: Chat;
  private readonly lease: Lease;
  private readonly released = serverStopped();
  /** Set while the store has not taken the turn's end, and the client has been told so. */
  private overdueEnd: (() => Promise<unknown>) | undefined;

  constructor(
    chat: Chat,
    private readonly agent: ChatAgent,
    private readonly begun: Begun,
    readonly feed: Feed,
    private readonly setting: RunSetting,
  ) {
    this.chat = chat.admitted();
    this.lease = new Lease(this.chat, begun.head, begun.content, begun.run);
  }

  /** Resolves once the turn has nothing left to store. Never rejects. */
  async play(): Promise<void> {
    const { ownTurns, errors, releaseSignal } = this.setting;
    ownTurns.set(turnOf(this.begun.head)?.token, this);
    const release = () => this.begun.run.abandon(this.released);
    onAbort(releaseSignal, release);
    void this.finished.then(() => releaseSignal.removeEventListener('abort', release));
    try {
      await this.run();
    } catch (cause) {
      this.feed.end(toUnstoredResult({ kind: 'failed', error: await errors.mask(cause) }));
      this.finish();
    }
  }

  stop(): void {
    const { head, run } = this.begun;
    run.stop();
    // If this instance dies while the tools end, no other may go on with the turn.
    if (turnOf(head)?.recovery) {
      this.chat
        .update(head, (current) => withTurn(current, { isStopRequested: true }))
        .catch(this.setting.errors.report);
    }
  }

  /** A turn whose end the store will never take must not keep its chat locked, so that end gets one last try. */
  async isAlive(): Promise<boolean> {
    const [lastTry] = await Promise.allSettled([this.overdueEnd?.()]);
    return lastTry.status === 'fulfilled';
  }

  private async run(): Promise<void> {
    const { chat, agent, feed, lease } = this;
    const { head, run, isSenderBehind } = this.begun;
    const { streams, errors, heartbeatMs } = this.setting;
    const { answerId = '', token, recovery } = turnOf(head) ?? {};
    const version = readVersions(run.job.state).get(answerId);
    const stored = {
      answerId,
      snapshotId: head.snapshotId,
      version,
      isSenderBehind,
      revision: revisionOf(head),
      at: head.createdAt,
    };
    feed.add({ genkitChat: { stored } });
    const published = streams.publish(head, feed).catch(errors.report);

    void lease.hold(heartbeatMs, errors.report);
    onAbort(lease.stopSignal, () => run.stop());
    const stopAsking = this.setting.access && repeat(() => run.stopUnlessAllowed(), heartbeatMs);
    const ending = await agent.run(run, chat.context, lease);
    stopAsking?.();
    void run.freeMemory();
    const isHandedOver = recovery && ending.kind === 'failed' && ending.error === this.released;
    const after = await this.storeEnding(() => (isHandedOver ? lease.release() : lease.close(ending)));
    // First, so that a client which answers at once does not find this turn still in the line.
    this.freeing.resolve();

    const isDeleted = !isSameSnapshot(after, head);
    const isOwnEnd =
      !isDeleted && after.status !== 'pending' && turnOf(after)?.token === token && !turnOf(after)?.isAbandoned;
    const late = storeLateResults(chat, head, isOwnEnd || isHandedOver ? run.resultsToCome() : run.results(), errors);
    const told =
      (isDeleted ? lease.fate === 'deleted' : isOwnEnd) && this.tellOfEnd(isDeleted ? undefined : after, ending);
    feed.end(isDeleted ? resultOfDeleted() : await this.toResult(after));
    await Promise.all([published, told, isDeleted && run.files.removeAfterDelete()]);
    this.finish();
    await late;
  }

  private finish(): void {
    this.setting.ownTurns.delete(turnOf(this.begun.head)?.token);
    this.freeing.resolve();
    this.finishing.resolve();
  }

  /** While the store is down, the client is told after a while, and the instance goes on trying. */
  private async storeEnding(storeEnd: () => Promise<Head | undefined>): Promise<Head | undefined> {
    const { errors, heartbeatMs } = this.setting;
    const storing = keepTrying(storeEnd, errors.report);
    if (!(await within(heartbeatMs * MISSED_HEARTBEATS, Promise.allSettled([storing])))) {
      const error = publicError('UNAVAILABLE', 'The answer could not be stored yet. Load the chat again later.');
      this.overdueEnd = storeEnd;
      this.freeing.resolve();
      this.feed.end(toUnstoredResult({ kind: 'failed', error }));
    }
    return storing;
  }

  private async toResult(after: Head): Promise<AgentResult> {
    const { chat, agent } = this;
    const { head, run } = this.begun;
    if (after.status === 'pending' || turnOf(after)?.token !== turnOf(head)?.token) {
      return resultOfLostStream();
    }
    if (turnOf(after)?.isAbandoned) {
      const { state } = await chat.read(after, offsetOfAnswer(head));
      return toResult(after, state.messages ?? [], { isStreamIncomplete: true });
    }
    return {
      ...toResult(after, run.state().messages ?? [], run),
      message: await agent.readShownMessage(run, chat.context),
    };
  }

  /** A delete counts as a Stop. */
  private tellOfEnd(closed: Head | undefined, given: Ending): Promise<void> {
    const { chat } = this;
    const { head, run, info } = this.begun;
    const ending: Ending = closed ? given : { kind: 'stopped' };
    const read = async () => ({
      chat: (!closed && info) || (await chat.info(head)),
      auth: authOf(chat.caller),
      messages: closedMessages(run.state().messages ?? [], ending),
      traceId: run.traceId,
    });
    const ended = closed ?? closedHeader(withTurn(head, run.meter.readTurnUsage()), ending);
    // The turn's start is by an instance's clock too.
    return tellOfTurnEnd({ ...ended, updatedAt: new Date().toISOString() }, read, this.setting);
  }
}

/** A running turn's hold on its chat. It saves the turn's changes, and learns from the store when to stop. */
class Lease {
  private readonly stopper = new AbortController();
  /** Aborts once the turn is asked to stop, another instance has closed it, or its chat is gone. */
  readonly stopSignal = this.stopper.signal;
  /** `lost`: another instance has closed or taken the turn, or may have before its chat was deleted. */
  fate: 'held' | 'deleted' | 'lost' = 'held';
  /** The latest head that is known to be stored with the turn running. */
  private renewed: Head;
  private readonly closing = new AbortController();
  /** The messages that the turn was stored with, as far as it has left them alone. No save sends them again. */
  private untouched: Message[];
  private savedJson: string | undefined;
  private lastSave: Promise<unknown> = Promise.resolve();
  private nextSave: Promise<void> | undefined;

  /** `begun` is the content that the turn was stored with. The draft's messages have the same offset. */
  constructor(
    private readonly chat: Chat,
    private readonly head: Head,
    private readonly begun: Content,
    private readonly draft: Pick<AgentRun, 'state' | 'files' | 'meter' | 'steering'>,
  ) {
    this.renewed = head;
    this.untouched = begun.state.messages ?? [];
    this.noteSteering(head);
  }

  /** Saves at each heartbeat, until the lease is closed. */
  async hold(heartbeatMs: number, report: (error: unknown) => void): Promise<void> {
    const { signal } = this.closing;
    this.chat.watch(this.head.snapshotId, (changed) => this.check(changed), signal);
    await sleep(heartbeatMs, signal);
    while (!signal.aborted) {
      await Promise.all([sleep(heartbeatMs, signal), this.save().catch(report)]);
    }
  }

  /** Saves the draft as it is by then. Callers that come while a save waits for its turn share it. */
  save(): Promise<void> {
    this.nextSave ??= this.lastSave.then(async () => {
      this.nextSave = undefined;
      if (!this.closing.signal.aborted) {
        await this.write(this.draft.state(), withHeartbeat);
      }
    });
    this.lastSave = this.nextSave.catch(ignore);
    return this.nextSave;
  }

  /** Gives the head as it is stored: closed by this call or by another instance, or `undefined` if it was deleted. */
  async close(ending: Ending): Promise<Head | undefined> {
    this.closing.abort();
    await this.lastSave;
    const state = this.draft.state();
    const messages = closedMessages(state.messages ?? [], ending);
    const dropsBody = !canGoOn(ending) && Object.keys(this.chat.context.body ?? {}).length > 0;
    return this.write({ ...state, ...(dropsBody && { genkitChatBody: null }), messages }, (current) =>
      closedHeader(withHeartbeat(current), ending),
    );
  }

  /** Saves the draft for the last time, and lets any other instance take the turn over at once. */
  async release(): Promise<Head | undefined> {
    this.closing.abort();
    await this.lastSave;
    const { recovery } = turnOf(this.head) ?? {};
    return this.write(this.draft.state(), (current) =>
      withTurn(withHeartbeat(current), { recovery: recovery && { ...recovery, isReleased: true } }),
    );
  }

  /** A draft that has not changed is left out, so a heartbeat alone writes no message. */
  private async write({ messages = [], ...rest }: ChatState, change: (current: Head) => Header) {
    const kept = sharedLength(this.untouched, messages);
    this.untouched = this.untouched.slice(0, kept);
    const offset = this.begun.offset + kept;
    const json = JSON.stringify({
      offset,
      state: { ...rest, messages: messages.slice(kept) },
    });
    // Parsed anew, since the draft goes on growing while the store works.
    const content: Content | undefined = json === this.savedJson ? undefined : JSON.parse(json);
    // A write that fails may have been stored all the same.
    this.savedJson = undefined;
    // No stored message may refer to a file that is not there yet.
    await this.draft.files.settled();
    const recentFrom = recentFromIn(messages.slice(kept));
    const notes = { ...this.draft.meter.readTurnUsage(), ...(recentFrom && { recentFrom }) };
    const stored = await this.chat.update(
      this.head,
      (current) => withKept(withTurn(change(current), notes), offset),
      content,
    );
    this.savedJson = json;
    this.check(stored);
    this.renewed = stored && this.fate === 'held' ? stored : this.renewed;
    return stored;
  }

  private check(stored: Head | undefined): void {
    if (this.fate === 'held' && !isRunning(stored, turnOf(this.head)?.token)) {
      const isDeleted = !isSameSnapshot(stored, this.head);
      this.fate = isDeleted && !this.chat.mayLookDead(this.renewed) ? 'deleted' : 'lost';
    }
    if ((this.fate !== 'held' || turnOf(stored)?.isStopRequested) && !this.closing.signal.aborted) {
      this.stopper.abort();
    }
    this.noteSteering(stored);
  }

  private noteSteering(stored: Head | undefined): void {
    if (this.draft.steering !== 'done') {
      this.draft.steering = turnOf(stored)?.steeredBy?.length ? 'asked' : 'none';
    }
  }
}

/** A result that comes after its turn was closed replaces "outcome unknown", or else goes to `onError`. Never rejects. */
async function storeLateResults(
  chat: Chat,
  begun: Head,
  results: Promise<ResponsePart | undefined>[],
  errors: ErrorMask,
): Promise<void> {
  async function store(result: ResponsePart | undefined): Promise<void> {
    if (result && !(await keepTrying(() => tryToStore(chat, begun, result), errors.report).catch(ignore))) {
      const text = `The result of the tool ${result.toolResponse.name} came too late for chat ${chat.chatId}. It is in \`details\`.`;
      errors.report(new GenkitChatError('DATA_LOSS', text, { details: result.toolResponse }));
    }
  }
  await Promise.all(results.map((coming) => coming.then(store)));
}

/**
 * The result gets a snapshot of its own, so that it takes the chat's lock as a turn would. Gives false if a later turn
 * has begun, whose model was told that the outcome is unknown.
 */
async function tryToStore(chat: Chat, begun: Head, result: ResponsePart): Promise<boolean> {
  const isOwn = (head: Head | undefined) => turnOf(head)?.token === turnOf(begun)?.token;
  for (let latest = await chat.peek().catch(unlessDeleted); latest; ) {
    const head = isOwn(latest) ? latest : await chat.readHead(begun.snapshotId);
    const base = head && (await chat.read(head, offsetOfAnswer(begun)));
    const messages = base && withResult(base.state.messages ?? [], result);
    const turn = turnOf(latest);
    if (!messages || !turn || !isOwn(latest) || (isRunning(latest) && !turn.recovery?.isReleased)) {
      return !messages;
    }
    if (isRunning(latest)) {
      // A released turn waits for its takeover. The new heartbeat makes one that is under way read the draft again.
      const { heartbeatAt } = base.head;
      const ifUnchanged = (current: Head) =>
        current.heartbeatAt === heartbeatAt ? withKept(withHeartbeat(current), base.offset) : undefined;
      latest = await chat.update(latest, ifUnchanged, { offset: base.offset, state: { ...base.state, messages } });
      continue;
    }
    const { status, finishReason, error } = latest;
    // This gives another snapshot if one was first, such as that of another late result. The next round tells.
    const before = { head: latest, body: (await chat.read(latest, latest.length)).state.genkitChatBody ?? undefined };
    const state = { ...base.state, genkitChatBody: before.body, messages };
    latest = await chat.append(latest, {
      status,
      finishReason,
      error,
      turn: { ...turn, kept: undefined },
      base,
      state,
    });
    await chat.forgetBody(before);
  }
  // The chat has been deleted.
  return true;
}

/** Gives `undefined` unless the messages say that this call's outcome is unknown. */
function withResult(messages: Message[], result: ResponsePart): Message[] | undefined {
  const isUnknown = (part: Part) =>
    isResponse(part) &&
    keyOfCall(part.toolResponse) === keyOfCall(result.toolResponse) &&
    readStamp(part).isStandIn &&
    readOutcome(part) === 'unknown';
  const index = messages.findLastIndex(({ content }) => content.some(isUnknown));
  const results = messages[index];
  const content = results?.content.map((part) => (isUnknown(part) ? result : part)) ?? [];
  return results && messages.with(index, { ...results, content });
}
