import { sleep } from '../util/waiting';
import { Connection, delayBefore, type RetryOptions, shouldRetry } from './connection';
import { GenkitChatError, httpError, isOutage, toChatError } from './errors';
import { FrameParser, type LastFrame } from './frames';
import { type Post, readHeartbeat, readUser, STREAM_ID_HEADER } from './post';
import type { AgentChunk, AgentRequest } from './protocol';
import { readErrorText, readFrames } from './read-body';

const DEFAULT_SILENCE_MS = 60_000;
const MISSED_HEARTBEATS = 3;
/** A connection that stays open this long has worked, even if the model said nothing. */
const STEADY_MS = 1000;

export interface StreamOptions {
  /** The agent's route, or that of the chat server. Required. */
  url: string;
  /**
   * How a lost connection is replaced, on the chat server or a route with a stream manager. `false` turns that off.
   * @default { maxAttempts: 5, initialDelayMs: 500 }
   */
  reconnect?: boolean | RetryOptions;
  /**
   * The longest frame that is accepted, in characters. A longer one fails the turn at once.
   * @default 67,108,864 (64 Mi)
   */
  maxFrameLength?: number;
}

export interface StreamListener {
  /** The turn's request is about to leave. Throwing keeps it back. */
  onSend(): void;
  /** The server has accepted a request. Only a server that can replay the stream gives an id. */
  onOpen(accepted: { streamId: string | undefined; isChatServer: boolean; user?: string | undefined }): void;
  /** The chat server itself has refused a request, and not something on the way to it. */
  onRefusal?(): void;
  onReconnecting(): void;
  onChunk(chunk: AgentChunk): void;
}

/** The session that a stream belongs to, and the means to ask for it. */
export interface StreamRoute {
  options: StreamOptions;
  sessionId: string;
  post: Post;
  signal: AbortSignal;
}

export type StreamEnd = (LastFrame | { kind: 'gone'; error: GenkitChatError }) & {
  /** False if no chunk came, which means that the turn never began. */
  hasBegun: boolean;
};

const ACCEPT_STREAM = { accept: 'text/event-stream' };

/** The stream of one turn. It is followed across lost connections, and each chunk is handed on once. */
export class AgentStream {
  private streamId: string | undefined;
  private silenceMs = DEFAULT_SILENCE_MS;
  private failedAttempts = 0;
  private chunksSeen = 0;
  /** True if the chat server answered the latest request with 503, as it does in a deploy. It knows a request that comes twice. */
  private wasTurnedAway = false;
  private isRepeatable = false;

  constructor(
    private readonly route: StreamRoute,
    private readonly listener: StreamListener,
  ) {}

  /** Posts a turn. With `isRepeatable` it is posted again after an outage, since its server knows a request that comes twice. */
  start(request: AgentRequest, { isRepeatable = false } = {}): Promise<StreamEnd> {
    this.isRepeatable = isRepeatable;
    const { options, post } = this.route;
    const onSend = () => this.listener.onSend();
    return this.follow(({ signal }) => post(options.url, request, { protocolHeaders: ACCEPT_STREAM, signal, onSend }));
  }

  /** Reads a turn that was posted earlier, from its first chunk. */
  replay(streamId: string): Promise<StreamEnd> {
    this.streamId = streamId;
    return this.follow((connection) => this.askAgain(streamId, connection));
  }

  private async follow(firstRequest: (connection: Connection) => Promise<Response>): Promise<StreamEnd> {
    const { options, signal } = this.route;
    const retry = toRetryOptions(options);
    for (let request = firstRequest; ; ) {
      const connection = new Connection(signal);
      this.wasTurnedAway = false;
      try {
        const ending = await this.read(await connection.open(request(connection)), connection);
        return { ...ending, hasBegun: this.chunksSeen > 0 };
      } catch (error) {
        const { streamId } = this;
        const mayAskAgain = streamId || this.wasTurnedAway || (this.isRepeatable && isOutage(toChatError(error)));
        if (!mayAskAgain || signal.aborted || !shouldRetry(error, this.failedAttempts, retry)) {
          throw error;
        }
        request = streamId ? (next) => this.askAgain(streamId, next) : firstRequest;
      } finally {
        connection.release();
      }
      this.listener.onReconnecting();
      await sleep(delayBefore(this.failedAttempts++, retry), signal);
    }
  }

  private askAgain(streamId: string, connection: Connection): Promise<Response> {
    const { options, sessionId, post } = this.route;
    connection.allowSilence(this.silenceMs);
    // A server without a stream manager would run this as a turn. The unknown snapshot makes it refuse.
    const request = { data: {}, init: { sessionId, snapshotId: 'reconnect' } };
    const protocolHeaders = { ...ACCEPT_STREAM, [STREAM_ID_HEADER]: streamId };
    return post(options.url, request, { protocolHeaders, signal: connection.signal });
  }

  private async read(response: Response, connection: Connection) {
    if (!response.ok) {
      if (readHeartbeat(response)) {
        this.listener.onRefusal?.();
        this.wasTurnedAway = response.status === 503;
      }
      throw httpError(response, await readErrorText(response), 'Check the url option.');
    }
    if (this.streamId && response.status === 204) {
      return {
        kind: 'gone',
        error: new GenkitChatError('NOT_FOUND', 'The connection ended, and the stream is gone.', {
          reason: 'stream-gone',
        }),
      } as const;
    }
    this.accept(response, connection);

    const openedAt = Date.now();
    const { maxFrameLength = 64 << 20 } = this.route.options;
    const parser = new FrameParser((chunk) => this.listener.onChunk(chunk), maxFrameLength, this.chunksSeen);
    try {
      return await readFrames(response, parser, { signal: connection.signal, onRead: () => connection.noteLife() });
    } finally {
      if (parser.chunkCount > this.chunksSeen || Date.now() - openedAt >= STEADY_MS) {
        this.failedAttempts = 0;
      }
      this.chunksSeen = Math.max(this.chunksSeen, parser.chunkCount);
    }
  }

  private accept(response: Response, connection: Connection): void {
    const heartbeatMs = readHeartbeat(response);
    this.streamId ??= response.headers.get(STREAM_ID_HEADER) || undefined;
    if (heartbeatMs) {
      this.silenceMs = heartbeatMs * MISSED_HEARTBEATS;
    }
    // Without heartbeats, silence may be a model that thinks. Hanging up is then safe only if we can come back.
    const canComeBack = this.streamId !== undefined && toRetryOptions(this.route.options).maxAttempts !== 0;
    if (heartbeatMs || canComeBack) {
      connection.allowSilence(this.silenceMs);
    }
    this.listener.onOpen({
      streamId: this.streamId,
      isChatServer: heartbeatMs !== undefined,
      user: readUser(response),
    });
  }
}

export function toRetryOptions({ reconnect = true }: StreamOptions): RetryOptions {
  return reconnect === true ? {} : reconnect || { maxAttempts: 0 };
}
