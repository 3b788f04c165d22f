import type { UIMessageChunk } from 'ai';
import type { AnswerReport } from '../../formats/answer-metadata';
import type { ChatState } from '../../formats/chat-record';
import type { Compaction } from '../../formats/stamp';
import { GenkitChatError } from '../../genkit/errors';
import { isOpenInterrupt } from '../../genkit/parts';
import type { Message, Part, ResponsePart, SessionState } from '../../genkit/protocol';
import { toFinishReason } from '../../translate/translator';
import { copyAsJson } from '../../util/json';
import { deferred, ignore, within } from '../../util/waiting';
import { countDataBytes } from '../data-url';
import type { ErrorMask } from '../errors';
import { type ChatFile, namedFilesIn, type TurnFiles, writtenFilesIn } from '../files';
import { describeLimit, type Limits } from '../limits';
import type { Header } from '../store';
import { lastReplyIndex, lastReportIn, withReport } from '../stored-answer';
import type { MustWait } from './approval-gate';
import { Draft } from './draft';
import type { Job } from './job';
import { type Marks, markedIn } from './marks';
import { Meter } from './meter';
import { type LiveSession, releaseSpans } from './quirks/genkit';
import { ResultBudget } from './result-budget';
import type { CompactionOptions } from './scope';
import { toPromptHistory, withCompaction } from './summary';
import { type Sink, TurnStream } from './turn-stream';

/** How long a tool that is running at Stop has to finish. */
export const TOOL_GRACE_MS = 3000;
const EXPORT_PATIENCE_MS = 1000;

export type Ending =
  | { kind: 'finished'; finishReason: Header['finishReason']; isSteered?: boolean }
  | { kind: 'stopped' }
  | { kind: 'failed'; error: GenkitChatError };

/** What a turn asks before a tool starts. Neither rejects. */
export interface TurnGuard {
  mustWait: MustWait;
  /** Whether the turn's sender may still write to the chat. */
  mayWrite(): Promise<boolean>;
}

interface Surroundings {
  feed: Sink;
  errors: ErrorMask;
  files: TurnFiles;
  limits: Limits;
  guard: TurnGuard;
  /** The messages that a summary stands for, the latest stretch first. */
  readEarlier(): AsyncIterable<Message[]>;
}

/** How a prompt differs from the stored chat. */
export interface Shortening {
  compaction?: Compaction;
  marks?: Marks;
}

type EarlyEnd = { kind: 'stopped' } | { kind: 'failed'; cause: unknown };

/** What one run of the agent has come to. Its middleware writes the draft, and whatever ends it early aborts `signal`. */
export class AgentRun {
  readonly draft: Draft;
  readonly errors: ErrorMask;
  readonly files: TurnFiles;
  readonly limits: Limits;
  readonly guard: TurnGuard;
  readonly budget: ResultBudget;
  private readonly readEarlier: Surroundings['readEarlier'];
  private readonly feed: Sink;
  readonly stream: TurnStream;
  /** True while a `generate` writes the answer. */
  isGenerating = false;
  /** `asked`: a message waits for the turn to end after its current step. `done`: it has ended so. */
  steering: 'none' | 'asked' | 'done' = 'none';
  /** Set once the agent has entered our middleware. */
  session: Pick<LiveSession, 'getCustom' | 'getArtifacts'> | undefined;
  readonly meter: Meter;
  /** Set if the agent has `compactHistory`. */
  compaction: CompactionOptions | undefined;
  /** True if this answer has made a summary. */
  private compacted: boolean | undefined;
  traceId: string | undefined;
  /** True if the store has a change that the stream lacks. */
  isStreamIncomplete: boolean;
  private readonly aborter = new AbortController();
  readonly signal = this.aborter.signal;
  private readonly abandoning = deferred<undefined>();
  /** Resolves if the run must end at once, whatever its tools are doing. */
  readonly abandoned = this.abandoning.promise;
  private earlyEnd: EarlyEnd | undefined;
  /** What a custom agent sent while a step with calls was still open. */
  private readonly heldParts: Part[] = [];
  private finalState: ChatState | undefined;
  /** The result of each call, or `undefined` if it has none, and whether the draft has that in time. */
  private readonly calls: { result: Promise<ResponsePart | undefined>; isInDraft: boolean }[] = [];

  constructor(
    readonly chatId: string,
    readonly job: Job,
    { feed, errors, files, limits, guard, readEarlier }: Surroundings,
  ) {
    this.feed = feed;
    this.errors = errors;
    this.files = files;
    this.limits = limits;
    this.guard = guard;
    this.readEarlier = readEarlier;
    const { messages = [] } = job.state;
    this.budget = new ResultBudget(limits, files, () => toPromptHistory(messages, job.offset));
    this.draft = new Draft(job);
    this.stream = new TurnStream(feed, job);
    this.isStreamIncomplete = Boolean(job.isRerun);
    const { usage, traceId, compacted } = lastReportIn(messages);
    this.compacted = compacted;
    this.meter = new Meter(usage, job.takenOver);
    this.traceId = traceId;
  }

  get failure(): { cause: unknown } | undefined {
    return this.earlyEnd?.kind === 'failed' ? this.earlyEnd : undefined;
  }

  get hasEnded(): boolean {
    return this.finalState !== undefined;
  }

  stop(): void {
    this.endEarly({ kind: 'stopped' });
  }

  async stopUnlessAllowed(): Promise<void> {
    if (!(await this.guard.mayWrite())) {
      this.stop();
    }
  }

  /** The files of the chat's current version, oldest first. */
  readonly listFiles = async (): Promise<ChatFile[]> => {
    const filesIn = (message: Message) => [...namedFilesIn([message]), ...writtenFilesIn(message)];
    const stretches = [this.draft.messages().flatMap(filesIn)];
    for await (const messages of this.readEarlier()) {
      stretches.push(messages.flatMap(filesIn));
    }
    const files: ChatFile[] = [];
    for (const part of stretches.reverse().flat()) {
      files.push(await this.files.describe(part));
    }
    return files;
  };

  /** Quick turns or rounds in a large chat would otherwise fill the heap. Never rejects. */
  async freeMemory(): Promise<void> {
    if (await this.budget.isLarge().catch(ignore)) {
      await within(EXPORT_PATIENCE_MS, releaseSpans().catch(ignore));
    }
  }

  /** For a failure that the turn can go on after. */
  readonly reportUnlessStopped = (error: unknown): undefined => {
    this.signal.throwIfAborted();
    this.errors.report(error);
  };

  fail(cause: unknown): undefined {
    this.endEarly({ kind: 'failed', cause });
  }

  abandon(cause: unknown): void {
    this.abandoning.resolve(this.fail(cause));
  }

  /** Afterwards nothing changes `state()`. */
  async end(givenReason: Header['finishReason'] = 'stop'): Promise<Ending> {
    await this.stream.sending;
    await this.files.settled();
    const sessionState = this.sessionState();
    const { draft } = this;
    // A Stop that comes once the answer waits for the user has nothing left to stop.
    const isTooLate =
      this.earlyEnd?.kind === 'stopped' && draft.settled.at(-1)?.content.some(isOpenInterrupt) && !draft.step;
    const earlyEnd = isTooLate ? undefined : this.earlyEnd;
    const finishReason = isTooLate ? 'interrupted' : givenReason;
    this.addOwnParts([]);
    // Chunks that are left now never passed `clientTransform`, so they are stored and not sent.
    this.isStreamIncomplete ||= draft.endStep().length > 0;
    // An answer with nothing in it is still an answer.
    if (!earlyEnd && lastReplyIndex(draft.settled) < 0) {
      draft.settle([{ role: 'model', content: [] }]);
    }
    const isSteered = this.steering === 'done' || undefined;
    this.stream.end();
    this.finalState = {
      messages: this.messages(earlyEnd ? {} : { finishReason: toFinishReason(finishReason), steered: isSteered }),
      ...sessionState,
    };
    if (earlyEnd?.kind === 'failed') {
      return { kind: 'failed', error: await this.errors.mask(earlyEnd.cause) };
    }
    return earlyEnd ?? { kind: 'finished', finishReason, isSteered };
  }

  /** The session as it would be stored if the turn ended now. */
  state(): ChatState {
    return this.finalState ?? { messages: this.messages(), ...this.sessionState() };
  }

  /** From now on, prompts have the summary and lack what is marked. */
  keep({ compaction, marks }: Shortening): void {
    const { draft } = this;
    if (compaction) {
      draft.settled = withCompaction(draft.settled, compaction);
      this.compacted = true;
    }
    if (marks) {
      draft.settled = markedIn(draft.settled, marks);
      this.isStreamIncomplete = true;
    }
  }

  /** The parts with references in place of their files. No client hears of a file before it can be fetched. */
  withFilesStored<Each extends Part>(parts: Each[]): Each[] {
    const referring = this.files.withReferences(parts);
    const storing = this.files.put(referring)?.catch((error: unknown) => this.fail(error));
    if (storing) {
      this.feed.holdUntil(storing);
    }
    return referring;
  }

  /** Throws if the chunk would pass a limit. */
  readonly write = (given: UIMessageChunk): void => {
    const { draft, limits } = this;
    if (this.hasEnded) {
      return;
    }
    const isTooLarge = given.type === 'file' && countDataBytes(given.url) > limits.fileBytes;
    const chunk = given.type === 'file' && !isTooLarge ? { ...given, url: this.files.referenceFor(given) } : given;
    const passed = isTooLarge ? 'fileBytes' : this.budget.takeWritten(chunk, draft.findReplaced(chunk)?.chunk);
    if (passed) {
      throw new GenkitChatError('RESOURCE_EXHAUSTED', `The part would pass ${describeLimit(limits, passed)}.`);
    }
    if (chunk.type === 'file') {
      this.withFilesStored([{ media: { url: chunk.url } }]);
    }
    const keep = 'transient' in chunk ? ignore : () => draft.write(chunk);
    // A custom agent's own chunks reach the draft only as they are sent.
    if (this.isGenerating) {
      keep();
    }
    this.stream.addEvent({ written: chunk }, this.isGenerating ? ignore : keep);
  };

  /** Takes parts that a custom agent has sent by itself, and that have passed its `clientTransform`. */
  addOwnParts(parts: Part[]): void {
    const { draft, heldParts } = this;
    heldParts.push(...this.withFilesStored(parts));
    // Nothing may come between calls and their answers.
    const hasOpenCalls = draft.step?.isWhole || draft.settled.at(-1)?.content.some(isOpenInterrupt);
    if (heldParts.length === 0 || hasOpenCalls || this.finalState) {
      return;
    }
    const content = heldParts.splice(0);
    for (const part of content) {
      draft.currentStep().add(part);
    }
    this.stream.add({ modelChunk: { role: 'model', index: draft.index, content } });
  }

  /** Stores a custom agent's whole message, and streams what the screen lacks of it as `clientTransform` shows it. */
  completeOwnMessage(given: Message, shown: Message | undefined): void {
    const message = { ...given, content: this.withFilesStored(given.content) };
    const step = this.draft.currentStep();
    this.addOwnParts(step.missingFrom(this.withFilesStored(shown?.role === 'model' ? shown.content : [])));
    step.replaceText(message);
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

  private messages(ending?: AnswerReport): Message[] {
    const { traceId, compacted } = this;
    const usage = this.meter.readAnswerUsage();
    return withReport(this.draft.messages(), { usage, traceId, compacted, ...ending });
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
