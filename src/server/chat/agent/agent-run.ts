import type { Usage } from '../../../formats/answer-summary';
import type { ChatState } from '../../../formats/chat-record';
import type { GenkitChatError } from '../../../genkit/genkit-chat-error';
import type { AgentChunk, AgentInput, Message, ResponsePart, SessionState } from '../../../genkit/protocol';
import { copyAsJson, fieldsOf } from '../../../util/json';
import { ignore } from '../../../util/waiting';
import type { ErrorMask } from '../errors';
import type { Header } from '../store/turn-store';
import { lastReplyIndex, lastSummaryOf, withSummary } from '../stored-answer';
import { Draft } from './draft';
import { withRefusalMarked } from './prompt';
import type { LiveSession } from './scope';
import { SentMessage } from './sent-message';

/** How long a tool that is running at Stop has to finish. */
export const TOOL_GRACE_MS = 3000;

/** Marks the chunk that takes an attempt back. It travels as a model chunk, to keep its place among them. */
export const DISCARD = 'genkitChatDiscard';

/** What the agent is to do in one turn. */
export interface Job {
  /** Its messages are those before the turn's own output. For a resume they end in the one whose calls it answers. */
  state: ChatState;
  /** Unset if the turn only closes calls. */
  input: AgentInput | undefined;
  hasFailedBefore: boolean;
}

export type Ending =
  | { kind: 'finished'; finishReason: Header['finishReason'] }
  | { kind: 'stopped' }
  | { kind: 'failed'; error: GenkitChatError };

type EarlyEnd = { kind: 'stopped' } | { kind: 'failed'; cause: unknown };

/** What one run of the agent has come to. Its middleware writes the draft, and whatever ends it early aborts `signal`. */
export class AgentRun {
  readonly draft: Draft;
  readonly sent = new SentMessage();
  /** Set once the agent has entered our middleware. */
  session: LiveSession | undefined;
  traceId: string | undefined;
  /** True if the stored answer has more than the stream. */
  hasUnsentChunks = false;
  private readonly aborter = new AbortController();
  readonly signal = this.aborter.signal;
  private earlyEnd: EarlyEnd | undefined;
  private usage: Usage | undefined;
  private finalState: ChatState | undefined;
  /** The result of each call, or `undefined` if it has none, and whether the draft has that in time. */
  private readonly calls: { result: Promise<ResponsePart | undefined>; isInDraft: boolean }[] = [];

  constructor(
    readonly job: Job,
    private readonly feed: { add(chunk: AgentChunk): void },
    readonly errors: ErrorMask,
  ) {
    const { messages = [] } = job.state;
    this.draft = new Draft(messages, job.input?.resume);
    ({ usage: this.usage, traceId: this.traceId } = lastSummaryOf(messages));
  }

  stop(): void {
    this.endEarly({ kind: 'stopped' });
  }

  fail(cause: unknown): undefined {
    this.endEarly({ kind: 'failed', cause });
  }

  /** Afterwards nothing changes `state()`. */
  async end(finishReason: Header['finishReason'] = 'stop'): Promise<Ending> {
    const sessionState = this.sessionState();
    const { earlyEnd, draft } = this;
    // Chunks that are left now never passed `clientTransform`, so they are stored and not sent.
    this.hasUnsentChunks = draft.endStep().length > 0;
    if (earlyEnd?.kind === 'failed' && draft.settled.at(-1)?.role !== 'model') {
      draft.settled = withRefusalMarked(draft.settled, statusOf(earlyEnd.cause), this.job);
    }
    // An answer with nothing in it is still an answer.
    if (!earlyEnd && lastReplyIndex(draft.settled) < 0) {
      draft.settle([{ role: 'model', content: [] }]);
    }
    this.finalState = { messages: this.messages(), ...sessionState };
    if (earlyEnd?.kind === 'failed') {
      return { kind: 'failed', error: await this.errors.mask(earlyEnd.cause) };
    }
    return earlyEnd ?? { kind: 'finished', finishReason };
  }

  /** The session as it would be stored if the turn ended now. */
  state(): ChatState {
    return this.finalState ?? { messages: this.messages(), ...this.sessionState() };
  }

  addUsage(usage: Usage | undefined): void {
    for (const [counter, count] of Object.entries(usage ?? {})) {
      const soFar = this.usage?.[counter];
      if (typeof count === 'number') {
        this.usage = { ...this.usage, [counter]: count + (typeof soFar === 'number' ? soFar : 0) };
      }
    }
  }

  addCall(running: Promise<ResponsePart | undefined>): void {
    const call = { result: running.catch(() => undefined), isInDraft: false };
    this.calls.push(call);
    running.then(() => (call.isInDraft = !this.finalState), ignore);
  }

  results(): Promise<ResponsePart | undefined>[] {
    return this.calls.map(({ result }) => result);
  }

  /** The results of the calls that were still running when the run ended. */
  resultsToCome(): Promise<ResponsePart | undefined>[] {
    return this.calls.filter(({ isInDraft }) => !isInDraft).map(({ result }) => result);
  }

  /** Takes a chunk that has passed the agent's `clientTransform`. Its `turnEnd` names a snapshot that was never stored. */
  send({ modelChunk, customPatch, artifact }: AgentChunk): void {
    if (this.finalState || (modelChunk && !this.session) || !(modelChunk ?? customPatch ?? artifact)) {
      return;
    }
    const isDiscard = modelChunk?.custom === DISCARD;
    const chunk = isDiscard ? { genkitChat: { discardsAttempt: true } } : { modelChunk, customPatch, artifact };
    this.sent.add(chunk);
    this.feed.add(chunk);
  }

  private messages(): Message[] {
    const { job, usage, traceId } = this;
    return job.input ? withSummary(this.draft.messages(), { usage, traceId }) : (job.state.messages ?? []);
  }

  /** State that cannot be stored fails the turn, and the store keeps the last that could. */
  private sessionState(): Pick<SessionState, 'custom' | 'artifacts'> {
    const { session } = this;
    try {
      return session ? copyAsJson({ custom: session.getCustom(), artifacts: session.getArtifacts() }) : {};
    } catch (error) {
      this.fail(error);
      return {};
    }
  }

  private endEarly(end: EarlyEnd): void {
    this.earlyEnd ??= end;
    this.aborter.abort();
  }
}

function statusOf(cause: unknown): { status: string } {
  const { status = 'INTERNAL', message } = fieldsOf(cause);
  // Genkit looks up a message's resources before each model call, so an unknown one would fail every later turn.
  const isUnknownResource = status === 'NOT_FOUND' && String(message).includes('matching resource');
  return { status: isUnknownResource ? 'INVALID_ARGUMENT' : String(status) };
}
