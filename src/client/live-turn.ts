import type { UIMessageChunk } from 'ai';
import { ChatEventSchema, ChatResultSchema } from '../formats/chat-wire';
import { withFileUrl } from '../formats/files';
import type { TurnRecord } from '../formats/turn-record';
import { AgentStream, type StreamEnd, type StreamListener, type StreamRoute } from '../genkit/agent-stream';
import { GenkitChatError, isRefusedResume, toChatError } from '../genkit/errors';
import { type CallOptions, createPost } from '../genkit/post';
import type { AgentChunk, AgentRequest } from '../genkit/protocol';
import { createChunkStream } from '../translate/chunk-stream';
import type { Emit } from '../translate/chunks';
import { read } from '../util/schema';
import { deferred } from '../util/waiting';
import { AnswerWriter } from './answer-writer';
import { type GenkitChatTransportConfig, sessionIdOf } from './config';
import { Delivery } from './delivery';
import { addLiveTurn, otherReadersOf, removeLiveTurn } from './live-turns';
import { noteOpeningQuestions } from './opening-questions';
import type { Plan } from './plan';
import { reportError } from './report-error';
import { ChatStorage } from './storage';
import { type FailureCause, OBSERVER, type Observed, type TurnEvent } from './turn-observer';

type TurnCall = CallOptions & Observed & { chatId: string; abortSignal?: AbortSignal };

/** One turn on its way to the screen. It ends exactly once, and keeps the record in `storage` up to date. */
export class LiveTurn implements StreamListener {
  readonly stream: ReadableStream<UIMessageChunk>;
  readonly storage: ChatStorage;
  readonly route: StreamRoute;
  record: TurnRecord;
  isRefusedByChatServer = false;
  /** Resolves with the first answer to a request, whatever it is. */
  private readonly opened = deferred<'open' | 'gone'>();
  private readonly emit: Emit;
  private readonly connection = new AbortController();
  private readonly delivery: Delivery;
  private readonly ended = deferred();
  private isEnded = false;
  private writer: AnswerWriter;

  /** With a `plan` the turn is sent. Without one, `record` is replayed. */
  constructor(
    private readonly config: GenkitChatTransportConfig,
    private readonly call: TurnCall,
    record: TurnRecord,
    private readonly plan?: Plan,
  ) {
    const sessionId = sessionIdOf(config, call.chatId);
    this.route = { options: config, sessionId, post: createPost(config, call), signal: this.connection.signal };
    this.storage = new ChatStorage(config, call.chatId);
    this.record = record;
    this.delivery = new Delivery(plan?.server);
    ({ stream: this.stream, emit: this.emit } = createChunkStream(() => this.abort({ stopsServer: false })));
    this.writer = this.newWriter();

    if (plan) {
      this.storage.writeTurn(record);
      this.storage.forgetRefusal(record.questions.at(-1)?.id);
    } else {
      this.takeOver();
    }
    addLiveTurn(this);
    this.notify({ type: 'began', requestId: record.requestId });
    call.abortSignal?.addEventListener('abort', this.onAbortSignal);
    if (call.abortSignal?.aborted) {
      this.onAbortSignal();
    }
  }

  /** Whether the latest response came from the chat server. */
  get isOnChatServer(): boolean {
    return Boolean(this.delivery.isChatServer);
  }

  /** Whether the server has accepted the latest request. */
  get isStreamOpen(): boolean {
    return this.delivery.stage === 'accepted';
  }

  /** Whether any of the answer is on the screen. */
  get isShown(): boolean {
    return this.writer.translator.isShown;
  }

  post(request: AgentRequest, listener: StreamListener = this): Promise<StreamEnd> {
    return new AgentStream(this.route, listener).start(request);
  }

  /** Gives false if there is nothing to show, because the server has forgotten the stream. */
  async replay(streamId: string): Promise<boolean> {
    void this.run(() => new AgentStream(this.route, this).replay(streamId));
    const isOpen = (await this.opened.promise) === 'open';
    return isOpen && !this.call.abortSignal?.aborted;
  }

  updateRecord(fields: Partial<TurnRecord>): void {
    this.record = { ...this.record, ...fields };
    this.storage.updateTurn(this.record);
  }

  /** Ends the turn with whatever `exchange` comes to. Never rejects. */
  async run(exchange: () => Promise<StreamEnd>): Promise<void> {
    try {
      const outcome = await exchange();
      if (!this.isEnded) {
        this.conclude(outcome);
      }
    } catch (error) {
      if (!this.isEnded) {
        this.failInTransit(toChatError(error));
      }
    }
    this.delivery.settle();
    this.opened.resolve('open');
  }

  /** The chat server then ends the stream itself. On Genkit's own route all we can do is close it. */
  async stop(config: GenkitChatTransportConfig): Promise<void> {
    const turn = { sessionId: this.route.sessionId, requestId: this.record.requestId };
    const isStopped = await this.delivery.stop(config.url, createPost(config, this.call), turn);
    if (!isStopped) {
      this.abort({ stopsServer: false });
    }
    await this.ended.promise;
  }

  onSend(): void {
    if (this.isEnded) {
      throw new GenkitChatError('CANCELLED', 'The turn was stopped.');
    }
    if (this.delivery.stage === 'unsent') {
      this.delivery.stage = 'sent';
    }
  }

  onOpen({ streamId, isChatServer }: { streamId: string | undefined; isChatServer: boolean }): void {
    this.delivery.stage = 'accepted';
    this.delivery.isChatServer = isChatServer;
    this.opened.resolve('open');
    if (this.isEnded) {
      return;
    }
    if (streamId && streamId !== this.record.streamId) {
      this.updateRecord({ streamId });
    }
    this.notify({ type: 'connected', isChatServer });
  }

  onRefusal(): void {
    this.delivery.isChatServer = true;
    this.isRefusedByChatServer = true;
  }

  onReconnecting(): void {
    this.opened.resolve('open');
    this.notify({ type: 'reconnecting' });
  }

  onChunk(chunk: AgentChunk): void {
    const { stored, discardsAttempt, lateResults } =
      (chunk.genkitChat ? read(ChatEventSchema, chunk.genkitChat) : undefined) ?? {};
    if (stored) {
      this.delivery.settle();
    }
    if (stored && this.plan && !this.plan.intent.lastAnswer) {
      noteOpeningQuestions(this.route.sessionId, this.record.questions);
    }
    if (this.isEnded) {
      return;
    }
    if (stored && stored.answerId !== this.record.answerId && !this.isShown) {
      // The question had been stored before, and its answer keeps the id that it got then.
      this.updateRecord({ answerId: stored.answerId });
      this.writer = this.newWriter();
    }
    if (stored) {
      this.writer.markStored(stored);
      this.notify({ type: 'stored', revision: stored.revision, isSenderBehind: Boolean(stored.isSenderBehind) });
    }
    if (lateResults) {
      this.writer.showLateResults(lateResults);
    }
    if (discardsAttempt) {
      this.writer.translator.steps.discardAttempt();
      this.notify({ type: 'lagging' });
    }
    this.writer.addChunk(chunk);
    if (this.isShown) {
      this.notify({ type: 'shown' });
    }
  }

  private newWriter(): AnswerWriter {
    const { plan, config } = this;
    return new AnswerWriter((chunk) => this.emit(withFileUrl(chunk, config.url)), this.record, {
      needsApproval: config.needsApproval,
      startsEmpty: plan?.startsEmpty ?? true,
      isReplay: !plan,
    });
  }

  /** Two readers of one stream would both run its client tools. The hook keeps a follower from running any. */
  private takeOver(): void {
    this.delivery.stage = 'sent';
    for (const other of otherReadersOf(this)) {
      other.abort({ stopsServer: false });
    }
  }

  private conclude(outcome: StreamEnd): void {
    const result = 'result' in outcome ? outcome.result : undefined;
    const { summary, isStreamIncomplete, revision, isDeleted } = read(ChatResultSchema, result?.genkitChat) ?? {};
    if (isStreamIncomplete || outcome.kind === 'gone') {
      this.notify({ type: 'lagging' });
    }

    // The hook tells of a delete by itself, which must not look like a Stop.
    if ((outcome.kind === 'gone' && this.delivery.stage !== 'accepted') || (isDeleted && this.call[OBSERVER])) {
      this.opened.resolve('gone');
      this.abort({ stopsServer: false });
      return;
    }
    this.notify({ type: 'concluded', revision, isAnswered: outcome.kind === 'finished' && !summary?.stopped });
    if (summary?.stopped || summary?.error) {
      this.writer.translator.finishEarly(summary);
    } else if (outcome.kind !== 'finished') {
      this.writeFailure(outcome.error, { mayHaveRun: !isRefusedResume(outcome.error) });
    } else if (outcome.result.finishReason === 'aborted') {
      this.writer.translator.abort();
    } else {
      this.writer.finish(outcome.result, summary, this.record.stateBefore);
      this.storage.removeRefusals();
    }
    this.end();
    this.storage.removeTurn(this.record);
    if (outcome.kind !== 'finished') {
      // A stream that is gone or cut short says nothing of how the turn went.
      const isUnknown = outcome.kind === 'gone' || (isStreamIncomplete && outcome.error.status === 'NOT_FOUND');
      const isRefusedAsStale = outcome.error.status === 'ABORTED' && !revision && !summary?.error;
      const isBehind = this.isOnChatServer ? isUnknown || isRefusedAsStale : isRefusedResume(outcome.error);
      this.report(outcome.error, isBehind ? 'behind' : 'turn');
    }
  }

  /** The server has not had its last word. */
  private failInTransit(error: GenkitChatError): void {
    const { continued, streamId } = this.record;
    const { mayHaveArrived, mayHaveRun } = this.delivery.afterFailure(error);
    if (error.httpStatus === 409 && continued && !this.plan?.startsEmpty) {
      this.writer.withdrawOutputs(continued);
    }
    this.writeFailure(error, { mayHaveRun });
    this.end();
    if (streamId === undefined && !mayHaveArrived) {
      this.storage.removeTurn(this.record);
    }
    const cause = streamId === undefined ? 'turn' : 'connection';
    this.report(error, error.httpStatus === 409 ? 'behind' : cause);
  }

  private writeFailure(error: GenkitChatError, { mayHaveRun }: { mayHaveRun: boolean }): void {
    const { translator } = this.writer;
    const { startsEmpty = true } = this.plan ?? {};
    // A card that was written anew has lost its approval, so its restart could not be sent again.
    translator.fail(error.message, { keepsRestarts: !mayHaveRun && !startsEmpty });
  }

  private readonly onAbortSignal = () => this.abort({ stopsServer: !this.call[OBSERVER]?.isLeaving });

  abort({ stopsServer }: { stopsServer: boolean }): void {
    if (this.isEnded) {
      return;
    }
    this.end();
    this.writer.translator.abort();
    const keepsRecord = this.call[OBSERVER]?.isLeaving;
    if (!stopsServer || !this.delivery.mayBeStoppable) {
      this.connection.abort();
    }
    // StrictMode aborts a resume and starts the next in the same tick, and that one goes on with the turn.
    queueMicrotask(async () => {
      if (!keepsRecord && otherReadersOf(this).length === 0) {
        this.storage.removeTurn(this.record);
        if (!this.connection.signal.aborted) {
          const { options, sessionId, post } = this.route;
          await this.delivery.stopUnseen(options.url, post, { sessionId, requestId: this.record.requestId });
        }
      }
      this.connection.abort();
    });
  }

  private end(): void {
    this.isEnded = true;
    this.ended.resolve();
    this.call.abortSignal?.removeEventListener('abort', this.onAbortSignal);
    removeLiveTurn(this);
    this.notify({ type: 'ended' });
  }

  private report(error: GenkitChatError, cause: FailureCause): void {
    this.notify({ type: 'failed', error, cause });
    // After a takeover the hook goes on with the turn's new stream, and nothing has failed.
    if (cause !== 'behind' || error.status !== 'NOT_FOUND' || !this.call[OBSERVER]) {
      reportError(this.config, error);
    }
  }

  private notify(event: TurnEvent): void {
    this.call[OBSERVER]?.notify(event);
  }
}
