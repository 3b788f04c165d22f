import { GenkitChatError } from '../genkit-chat-error';
import { isRecord, parseJson } from '../json';
import type { AgentChunk, AgentRequest, Snapshot } from '../protocol';
import { describeBody, readHttpError, reportedError } from './errors';
import { createFrameParser, type Ending } from './frame-parser';
import { createPost, type Post, type RequestOptions } from './post';
import { readBody } from './read-body';
import { backOff, type RetryOptions, shouldRetry } from './retry';

export interface AgentClientOptions extends RequestOptions {
  /** The agent's route. */
  url: string;
  /** The route of the agent's `getSnapshotDataAction`. @default `<url>/getSnapshot`, with the query of `url` */
  getSnapshotUrl?: string;
  /** How a dropped connection is picked up when the server has a stream manager. @default on */
  reconnect?: boolean | RetryOptions;
  /** The longest frame accepted, in characters. @default 64 Mi */
  maxFrameLength?: number;
}

export interface StreamListener {
  /** The server has accepted the request. Only a server with a stream manager gives an id. */
  onOpen?(streamId: string | undefined): void;
  onChunk(chunk: AgentChunk): void;
}

/** An ending, and whether any chunk came before it. A failure with none means that the turn never began. */
export type Outcome = Ending & { began: boolean };

const STREAM_ID = 'x-genkit-stream-id';
const STREAMING = { accept: 'text/event-stream' };

/** Talks to one session of one agent. */
export class AgentClient {
  readonly #options: AgentClientOptions;
  readonly #signal: AbortSignal;
  readonly #post: Post;
  readonly sessionId: string;

  constructor(
    options: AgentClientOptions,
    sessionId: string,
    call?: Parameters<typeof createPost>[1],
    signal = new AbortController().signal,
  ) {
    this.#options = options;
    this.#signal = signal;
    this.#post = createPost(options, call, signal);
    this.sessionId = sessionId;
  }

  /** Posts a turn once, and follows its stream to the end. */
  run(request: AgentRequest, listener: StreamListener): Promise<Outcome> {
    return this.follow(this.#post(this.#options.url, request, STREAMING), listener);
  }

  /** Asks for a stream again, from its first chunk. The status is 204 if the server has forgotten it. */
  reopen(streamId: string): Promise<Response> {
    // A server without a stream manager would run this as a turn. The unknown snapshot makes it refuse.
    const init = { sessionId: this.sessionId, snapshotId: 'reconnect' };
    return this.#post(this.#options.url, { data: {}, init }, { ...STREAMING, [STREAM_ID]: streamId });
  }

  /** Reads a stream across dropped connections, and hands on each chunk once. */
  async follow(opening: Promise<Response>, listener: StreamListener, streamId?: string): Promise<Outcome> {
    const { reconnect = true, maxFrameLength = 64 << 20 } = this.#options;
    const retry = reconnect === true ? {} : reconnect || { maxAttempts: 0 };
    let delivered = 0;
    for (let attempt = 0; ; attempt++) {
      try {
        const response = await opening;
        if (!response.ok) throw (await readHttpError(response)).error;
        if (streamId && response.status === 204) {
          const error = new GenkitChatError('NOT_FOUND', 'The connection was lost, and the stream has expired.');
          return { error, began: true };
        }
        streamId ||= response.headers.get(STREAM_ID) ?? undefined;
        listener.onOpen?.(streamId);

        let read = 0;
        const parser = createFrameParser((chunk) => {
          if (++read <= delivered) return;
          delivered = read;
          attempt = 0;
          listener.onChunk(chunk);
        }, maxFrameLength);
        return { ...(await readBody(response, parser, this.#signal)), began: delivered > 0 };
      } catch (error) {
        if (!streamId || this.#signal.aborted || !shouldRetry(error, attempt, retry)) throw error;
        await backOff(attempt, retry, this.#signal);
        opening = this.reopen(streamId);
      }
    }
  }

  /** The session's latest snapshot, or `undefined` for a new session. */
  async getSnapshot(init?: object): Promise<Snapshot | undefined> {
    const { url, getSnapshotUrl = url.replace(/\/?(?=[?#]|$)/, '/getSnapshot') } = this.#options;
    const response = await this.#post(getSnapshotUrl, { data: { sessionId: this.sessionId }, init });
    if (!response.ok) {
      const { error, fromGenkit } = await readHttpError(response);
      if (error.status !== 'NOT_FOUND') throw error;
      if (fromGenkit) return undefined;
      const text = 'HTTP 404 from the snapshot route. Mount agent.getSnapshotDataAction, or set getSnapshotUrl.';
      throw new GenkitChatError(error.status, text, { httpStatus: error.httpStatus });
    }
    const body = await response.text();
    const reply = parseJson(body);
    if (!isRecord(reply)) {
      throw new GenkitChatError('UNKNOWN', `The snapshot route gave no snapshot, but: ${describeBody(body)}`);
    }
    if (reply.error) throw reportedError(reply.error);
    return isRecord(reply.result) ? reply.result : undefined;
  }
}
