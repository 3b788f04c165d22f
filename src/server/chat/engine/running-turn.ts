import { readVersions } from '../../../formats/chat-record';
import type { AgentResult } from '../../../genkit/protocol';
import { deferred, onAbort, within } from '../../../util/waiting';
import type { AgentRun, Ending } from '../agent/agent-run';
import type { ChatAgent } from '../agent/chat-agent';
import { publicError, serverStopped } from '../errors';
import type { ChatInfo } from '../hooks';
import type { Content, Head } from '../store/turn-store';
import { authOf } from './access';
import type { Chat } from './chat';
import {
  closedHeader,
  closedMessages,
  isSameSnapshot,
  MISSED_HEARTBEATS,
  offsetOfAnswer,
  turnOf,
  withTurn,
} from './endings';
import { keepTrying } from './keep-trying';
import { storeLateResults } from './late-results';
import { Lease } from './lease';
import { resultOfDeleted, resultOfLostStream, toResult, toUnstoredResult } from './results';
import type { Rules } from './rules';
import type { Feed } from './stream/feed';
import type { Streams } from './stream/streams';
import { tellOfTurnEnd } from './turn-end';
import { revisionOf } from './view/revision';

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
    const stored = { answerId, snapshotId: head.snapshotId, version, isSenderBehind, revision: revisionOf(head) };
    feed.add({ genkitChat: { stored } });
    const published = streams.publish(head, feed).catch(errors.report);

    void lease.hold(heartbeatMs, errors.report);
    onAbort(lease.stopSignal, () => run.stop());
    const ending = await agent.run(run, chat.context, lease);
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
    });
    return tellOfTurnEnd(closed ?? closedHeader(withTurn(head, { usage: run.ownUsage }), ending), read, this.setting);
  }
}
