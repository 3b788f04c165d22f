import type { UIMessageChunk } from 'ai';
import { ChatEventSchema, ChatResultSchema } from '../formats/chat-wire';
import { withFileUrl } from '../formats/files';
import type { TurnRecord } from '../formats/turn-record';
import { AgentStream, type StreamEnd, type StreamListener, type StreamRoute } from '../genkit/agent-stream';
import { GenkitChatError, toChatError } from '../genkit/errors';
import { type CallOptions, createPost, type Post } from '../genkit/post';
import type { AgentChunk, AgentRequest } from '../genkit/protocol';
import { withReason } from '../genkit/quirks';
import { createChunkStream } from '../translate/chunk-stream';
import type { Emit } from '../translate/chunks';
import { read } from '../util/schema';
import { deferred, ignore, within } from '../util/waiting';
import { AnswerWriter } from './answer-writer';
import { requestStop } from './chat-actions';
import type { Outgoing } from './command';
import { type GenkitChatTransportConfig, sessionIdOf } from './config';
import { HOOK, type Linked, type TurnEvent, type TurnLink, withLinkedFetch } from './hook-link';
import { ChatStorage, noteOpeningQuestions } from './storage';

type TurnCall = CallOptions & Linked & { chatId: string; abortSignal?: AbortSignal };

/** How long a connection stays open, after an abort, to learn whether a server that has not answered can be stopped. */
const STOP_PATIENCE_MS = 2000;

/** The turns that this page streams, oldest first. Apps build a transport on every render, so they cannot live there. */
const liveTurns = new Set<LiveTurn>();

export function findLiveTurns({ key }: ChatStorage): LiveTurn[] {
  return [...liveTurns].filter(({ storage }) => storage.key === key);
}

/** One turn on its way to the screen. It ends exactly once, and keeps the record in `storage` up to date. */
export class LiveTurn implements StreamListener {
  readonly stream: ReadableStream<UIMessageChunk>;
  readonly storage: ChatStorage;
  readonly route: StreamRoute;
  readonly link: TurnLink | undefined;
  record: TurnRecord;
  isRefusedByChatServer = false;
  /** Resolves with the first answer to a request, whatever it is. */
  private readonly opened = deferred<'open' | 'gone'>();
  private readonly emit: Emit;
  private readonly connection = new AbortController();
  /** How far the request has come. */
  private stage: 'unsent' | 'sent' | 'accepted';
  /** Unknown until an answer on the screen, or a response's headers, tell. */
  private isChatServer: boolean | undefined;
  private readonly storedOrEnded = deferred();
  private readonly ended = deferred();
  private isEnded = false;
  private writer: AnswerWriter;

  /** With `outgoing` the turn is sent. Without it, `record` is replayed. */
  constructor(
    readonly config: GenkitChatTransportConfig,
    private readonly call: TurnCall,
    record: TurnRecord,
    private readonly outgoing?: Outgoing,
  ) {
    const sessionId = sessionIdOf(config, call.chatId);
    this.link = call[HOOK];
    const post = createPost(withLinkedFetch(config, call), call);
    this.route = { options: config, sessionId, post, signal: this.connection.signal };
    this.storage = new ChatStorage(config, call.chatId);
    this.record = record;
    this.stage = outgoing ? 'unsent' : 'sent';
    this.isChatServer = outgoing?.server && outgoing.server === 'chat-server';
    ({ stream: this.stream, emit: this.emit } = createChunkStream(() => this.abort({ stopsServer: false })));
    this.writer = this.newWriter();

    if (outgoing) {
      this.storage.forgetRefusal(record.questions.at(-1)?.id);
    }
    // The hook has its outbox, and sees to it that only one reader runs a client tool.
    if (outgoing && !this.link) {
      this.storage.writeTurn(record);
    } else if (!this.link) {
      this.takeOver();
    }
    liveTurns.add(this);
    this.notify({ type: 'began', stop: () => this.stop() });
    call.abortSignal?.addEventListener('abort', this.onAbortSignal);
    if (call.abortSignal?.aborted) {
      this.onAbortSignal();
    }
  }

  /** Whether the latest response came from the chat server. */
  get isOnChatServer(): boolean {
    return Boolean(this.isChatServer);
  }

  /** Whether the server has accepted the latest request. */
  get isStreamOpen(): boolean {
    return this.stage === 'accepted';
  }

  /** Whether any of the answer is on the screen. */
  get isShown(): boolean {
    return this.writer.translator.isShown;
  }

  post(request: AgentRequest, listener: StreamListener = this): Promise<StreamEnd> {
    // An approval waits for the user's Retry, since they may have changed their mind.
    const isRepeatable = this.link?.isChatServer && this.outgoing?.command.kind !== 'answer';
    return new AgentStream(this.route, listener).start(request, { isRepeatable });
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
    this.storedOrEnded.resolve();
    this.opened.resolve('open');
  }

  /** The chat server then ends the stream itself. On Genkit's own route all we can do is close it. */
  async stop(config = this.config): Promise<void> {
    const isStopped = await this.tellServerToStop(createPost(config, this.call));
    if (!isStopped) {
      this.abort({ stopsServer: false });
    }
    await this.ended.promise;
  }

  onSend(): void {
    if (this.isEnded) {
      throw new GenkitChatError('CANCELLED', 'The turn was stopped.');
    }
    if (this.stage === 'unsent') {
      this.stage = 'sent';
    } else if (this.link?.isTypedPast) {
      throw new GenkitChatError('UNAVAILABLE', 'The answer did not reach the server.');
    }
  }

  onOpen({ streamId, isChatServer, user }: Parameters<StreamListener['onOpen']>[0]): void {
    this.storage.noteUser(user);
    this.stage = 'accepted';
    this.isChatServer = isChatServer;
    this.opened.resolve('open');
    if (this.isEnded) {
      return;
    }
    if (streamId && streamId !== this.record.streamId) {
      this.record = { ...this.record, streamId, user };
      // The hook's record is only for streaming the turn again, so it is stored from here on.
      if (this.link) {
        this.storage.writeTurn(this.record);
      } else {
        this.storage.updateTurn(this.record);
      }
    }
    this.notify({ type: 'connected', isChatServer });
  }

  /** The requests so far have run nothing, and no other will follow. */
  withdraw(): void {
    this.stage = 'unsent';
    this.record = { ...this.record, streamId: undefined };
    this.notify({ type: 'withdrawn' });
  }

  onRefusal(): void {
    this.isChatServer = true;
    this.isRefusedByChatServer = true;
  }

  onReconnecting(): void {
    this.opened.resolve('open');
    this.notify({ type: 'reconnecting' });
  }

  onChunk(chunk: AgentChunk): void {
    const event = chunk.genkitChat ? read(ChatEventSchema, chunk.genkitChat) : undefined;
    const { stored, discardsAttempt } = event ?? {};
    if (stored) {
      this.storedOrEnded.resolve();
    }
    if (stored && this.outgoing && !this.outgoing.command.seen.answerId) {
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
      this.notify({ ...stored, type: 'stored', answerId: this.record.answerId });
    }
    if (event) {
      this.writer.addEvent(event);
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
    const { outgoing, config } = this;
    return new AnswerWriter((chunk) => this.show(withFileUrl(chunk, config.url)), this.record, {
      needsApproval: config.needsApproval,
      startsEmpty: outgoing?.startsEmpty ?? true,
      isReplay: !outgoing,
    });
  }

  private show(chunk: UIMessageChunk): void {
    if (chunk.type === 'file') {
      this.notify({ type: 'file', file: chunk });
    }
    this.emit(chunk);
  }

  /** Two readers of one stream would both run its client tools. */
  private takeOver(): void {
    for (const other of this.findOtherReaders()) {
      other.abort({ stopsServer: false });
    }
  }

  private findOtherReaders(): LiveTurn[] {
    const { requestId, isFollowed } = this.record;
    return findLiveTurns(this.storage).filter((other) => {
      const isSamePage = other.storage.storage === this.storage.storage || (!isFollowed && !other.record.isFollowed);
      return other !== this && !other.link && other.record.requestId === requestId && isSamePage;
    });
  }

  /** Gives false if there is no chat server to stop the turn. */
  private async tellServerToStop(post: Post): Promise<boolean> {
    if (this.stage === 'accepted' && !this.isChatServer) {
      return false;
    }
    const turn = { sessionId: this.route.sessionId, requestId: this.record.requestId };
    const reply = await requestStop(this.config.url, post, turn);
    if (reply === 'not-found') {
      // The Stop has overtaken its turn, or the turn waits on another instance.
      await this.storedOrEnded.promise;
      await requestStop(this.config.url, post, turn);
    }
    return reply !== 'no-chat-server';
  }

  private conclude(end: StreamEnd): void {
    const result = 'result' in end ? end.result : undefined;
    const { report, isStreamIncomplete, revision, status } = read(ChatResultSchema, result?.genkitChat) ?? {};
    const error = end.kind === 'finished' ? undefined : withReason(end.error);
    if (isStreamIncomplete || end.kind === 'gone') {
      this.notify({ type: 'lagging' });
    }
    if (end.kind === 'gone' && this.stage !== 'accepted') {
      this.opened.resolve('gone');
      this.abort({ stopsServer: false });
      return;
    }

    this.notify({ type: 'concluded', revision, status, isAnswered: !error && !report?.stopped });
    if (report?.stopped || report?.error) {
      this.writer.translator.finishEarly(report);
    } else if (error) {
      this.writeFailure(error, { mayHaveRun: error.reason !== 'behind' });
    } else if (result?.finishReason === 'aborted') {
      this.writer.translator.abort();
    } else {
      this.writer.finish(result ?? {}, report, this.record.stateBefore);
      this.storage.removeRefusals();
    }
    this.end();
    this.storage.removeTurn(this.record);
    if (error) {
      this.report(error, { isCutOff: false });
    }
  }

  /** The server has not had its last word. */
  private failInTransit(error: GenkitChatError): void {
    const { continued, streamId } = this.record;
    // A gateway that gives up may have passed the request on.
    const isLostAtGateway = error.httpStatus === 502 || error.httpStatus === 504;
    const mayHaveArrived = this.stage === 'sent' && (error.httpStatus === undefined || isLostAtGateway);
    if (error.reason === 'behind' && continued && !this.outgoing?.startsEmpty && !this.link) {
      this.writer.withdrawOutputs(continued);
    }
    // The chat server runs an approved tool at most once, however often it is asked.
    this.writeFailure(error, { mayHaveRun: this.stage === 'accepted' || (isLostAtGateway && !this.isChatServer) });
    this.end();
    if (streamId === undefined && !mayHaveArrived) {
      this.storage.removeTurn(this.record);
    }
    this.report(error, { isCutOff: streamId !== undefined });
  }

  private writeFailure(error: GenkitChatError, { mayHaveRun }: { mayHaveRun: boolean }): void {
    const { translator } = this.writer;
    const { startsEmpty = true } = this.outgoing ?? {};
    // A card that was written anew has lost its approval, so its restart could not be sent again.
    translator.fail(error.message, { keepsRestarts: !mayHaveRun && !startsEmpty });
  }

  private readonly onAbortSignal = () => this.abort({ stopsServer: !this.link?.isLeaving });

  abort({ stopsServer }: { stopsServer: boolean }): void {
    if (this.isEnded) {
      return;
    }
    this.end();
    this.writer.translator.abort();
    const keepsRecord = this.link?.isLeaving;
    const mayBeStoppable = this.stage !== 'unsent' && this.isChatServer !== false;
    if (!stopsServer || !mayBeStoppable) {
      this.connection.abort();
    }
    // StrictMode aborts a resume and starts the next in the same tick, and that one goes on with the turn.
    queueMicrotask(async () => {
      if (!keepsRecord && this.findOtherReaders().length === 0) {
        this.storage.removeTurn(this.record);
        if (!this.connection.signal.aborted) {
          // The screen is done with the turn, so there is nobody to tell of a failure.
          const stopping = this.tellServerToStop(this.route.post).catch(ignore);
          await within(STOP_PATIENCE_MS, stopping);
          await (this.isChatServer && stopping);
        }
      }
      this.connection.abort();
    });
  }

  private end(): void {
    this.isEnded = true;
    this.ended.resolve();
    this.call.abortSignal?.removeEventListener('abort', this.onAbortSignal);
    liveTurns.delete(this);
    this.notify({ type: 'ended' });
  }

  private report(error: GenkitChatError, { isCutOff }: { isCutOff: boolean }): void {
    this.notify({ type: 'failed', error, isCutOff });
    // After a takeover the hook goes on with the turn's new stream, and nothing has failed.
    if (!(error.reason === 'stream-gone' && this.link?.isChatServer)) {
      reportError(this.config, error);
    }
  }

  private notify(event: TurnEvent): void {
    this.link?.notify(event);
  }
}

/** A handler that throws must not replace the error that it was told of. */
export function reportError({ onError }: GenkitChatTransportConfig, error: GenkitChatError): void {
  (async () => onError?.(error))().catch(ignore);
}

/** The stream of a turn that failed before there was anything to send. */
export function failedStream(error: GenkitChatError): ReadableStream<UIMessageChunk> {
  const { stream, emit } = createChunkStream(ignore);
  emit({ type: 'start' });
  emit({ type: 'error', errorText: error.message });
  emit({ type: 'finish', finishReason: 'error' });
  return stream;
}
