import { GenkitChatError } from '../genkit-chat-error';
import type { AgentChunk, AgentRequest } from '../protocol';
import { readHttpError } from './errors';
import { createFrameParser, type Ending } from './frame-parser';
import type { Post } from './post';
import { readBody } from './read-body';
import { backOff, type RetryOptions, shouldRetry } from './retry';

export interface StreamOptions {
  /** The agent's route. */
  url: string;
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

export type AgentClient = ReturnType<typeof createAgentClient>;

const STREAM_ID = 'x-genkit-stream-id';
const STREAMING = { accept: 'text/event-stream' };

/** Streams the turns of one session of one agent. */
export function createAgentClient(options: StreamOptions, sessionId: string, post: Post, signal: AbortSignal) {
  const { url, reconnect = true, maxFrameLength = 64 << 20 } = options;
  const retry = reconnect === true ? {} : reconnect || { maxAttempts: 0 };

  /** Posts a turn once, and follows its stream to the end. */
  function run(request: AgentRequest, listener: StreamListener): Promise<Outcome> {
    return read(post(url, request, STREAMING), listener);
  }

  /** Asks for a stream again, from its first chunk. The status is 204 if the server has forgotten it. */
  function reopen(streamId: string): Promise<Response> {
    // A server without a stream manager would run this as a turn. The unknown snapshot makes it refuse.
    const init = { sessionId, snapshotId: 'reconnect' };
    return post(url, { data: {}, init }, { ...STREAMING, [STREAM_ID]: streamId });
  }

  /** Reads a stream across dropped connections, and hands on each chunk once. */
  async function read(opening: Promise<Response>, listener: StreamListener, streamId?: string): Promise<Outcome> {
    const progress = { count: 0 };
    for (let attempt = 0; ; attempt++) {
      try {
        const response = await opening;
        if (!response.ok) throw await readHttpError(response);
        if (streamId && response.status === 204) {
          return {
            error: new GenkitChatError('NOT_FOUND', 'The connection ended, and the stream is gone.'),
            began: true,
          };
        }
        streamId ||= response.headers.get(STREAM_ID) ?? undefined;
        listener.onOpen?.(streamId);

        const onChunk = (chunk: AgentChunk) => {
          attempt = 0;
          listener.onChunk(chunk);
        };
        const parser = createFrameParser(onChunk, progress, maxFrameLength);
        return { ...(await readBody(response, parser, signal)), began: progress.count > 0 };
      } catch (error) {
        if (!streamId || signal.aborted || !shouldRetry(error, attempt, retry)) throw error;
        await backOff(attempt, retry, signal);
        opening = reopen(streamId);
      }
    }
  }

  return { sessionId, post, run, reopen, read };
}
