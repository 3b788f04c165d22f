import { createParser, type EventSourceMessage, type EventSourceParser, type ParseError } from 'eventsource-parser';
import type * as v from 'valibot';
import { isRecord, isString } from '../util/json';
import { read } from '../util/schema';
import { GenkitChatError, reportedError, unexpectedBody } from './errors';
import { type AgentChunk, AgentChunkSchema, type AgentResult, AgentResultSchema } from './protocol';
import { parseWireJson } from './wire-json';

/** More tokens than this in one read are a backlog, and not live typing. */
const MAX_UNMERGED_TOKENS = 4;

/** The server's last word on a turn. */
export type LastFrame =
  | { kind: 'finished'; result: AgentResult }
  | { kind: 'failed'; result: AgentResult; error: GenkitChatError }
  | { kind: 'error-frame'; error: GenkitChatError };

/** Reads the text of one response. It throws on what is no Genkit stream. */
export class FrameParser {
  ending: LastFrame | undefined;
  chunkCount = 0;
  /** Tells a web page from a stream with a stray line in it. */
  private hasFrames = false;
  /** Tells a frame that the connection cut short from a malformed one. */
  private isBodyOver = false;
  private readonly events: EventSourceParser;

  private readonly tokens: TokenMerger;

  /** `toSkip` is the number of chunks that earlier connections have brought, since a replay begins with the first. */
  constructor(
    private readonly onChunk: (chunk: AgentChunk) => void,
    private readonly maxFrameLength: number,
    private readonly toSkip: number,
  ) {
    this.tokens = new TokenMerger(onChunk);
    this.events = createParser({
      maxBufferSize: maxFrameLength,
      onEvent: (event) => this.readEvent(event),
      onError: (problem) => this.readOtherLine(problem),
    });
  }

  feed(text: string): void {
    try {
      this.events.feed(text);
    } finally {
      this.tokens.flush();
    }
  }

  /** Reads a last frame that no blank line follows. */
  end(): void {
    this.isBodyOver = true;
    this.feed('\n\n');
  }

  private readEvent({ event = 'message', data }: EventSourceMessage): void {
    if (!data) {
      return;
    }
    if (event === 'message' || event === 'error') {
      this.readFrame(data, event);
    }
  }

  /** `error:` frames and bare JSON lines are no part of SSE, so they come as unknown fields. */
  private readOtherLine({ type, field, value = '', line = '' }: ParseError): void {
    if (type === 'max-buffer-size-exceeded') {
      throw this.oversized();
    }
    const isHarmless = /^(\s*$|END$|[a-z-]+:)/.test(line);
    if (field === 'error') {
      this.readFrame(value, 'error');
    } else if (line.startsWith('{')) {
      this.readFrame(line, 'message');
    } else if (!isHarmless && !this.hasFrames) {
      throw unexpectedBody(line);
    }
  }

  private readFrame(text: string, type: 'message' | 'error'): void {
    if (this.ending) {
      return;
    }
    if (text.length > this.maxFrameLength) {
      throw this.oversized();
    }
    this.hasFrames = true;
    const frame = parseWireJson(text);
    if (frame === undefined && this.isBodyOver) {
      return;
    }

    if (type === 'error' || (isRecord(frame) && frame.error)) {
      this.ending = { kind: 'error-frame', error: reportedError(frame ?? text) };
    } else if (!isRecord(frame)) {
      throw malformed(text);
    } else if (frame.message) {
      this.readChunk(frame.message, text);
    } else if ('result' in frame) {
      this.ending = toLastFrame(readPayload(AgentResultSchema, frame.result ?? {}, text));
    }
  }

  private readChunk(chunk: object, text: string): void {
    if (++this.chunkCount <= this.toSkip || this.tokens.add(chunk)) {
      return;
    }
    this.tokens.flush();
    this.onChunk(readPayload(AgentChunkSchema, chunk, text));
  }

  private oversized(): GenkitChatError {
    return new GenkitChatError('RESOURCE_EXHAUSTED', `A frame is longer than maxFrameLength (${this.maxFrameLength}).`);
  }
}

/** A model's or a tool's failure comes as a result, whose `message` is the previous turn's answer. */
function toLastFrame(result: AgentResult): LastFrame {
  if (result.error || result.finishReason === 'failed') {
    return { kind: 'failed', result, error: reportedError(result.error) };
  }
  return { kind: 'finished', result };
}

function readPayload<Schema extends v.GenericSchema>(
  schema: Schema,
  payload: unknown,
  text: string,
): v.InferOutput<Schema> {
  const output = read(schema, payload);
  if (!output) {
    throw malformed(text);
  }
  return output;
}

function malformed(text: string): GenkitChatError {
  return new GenkitChatError('DATA_LOSS', `A frame is not Genkit's JSON (${text.slice(0, 80)}).`);
}

/**
 * A replay is thousands of chunks that each hold one token. Checking and translating each on its own takes longer than
 * parsing it, so those that come in a row and in one read go on as one chunk.
 */
class TokenMerger {
  private tokens: string[] = [];
  private index: number | undefined;

  constructor(private readonly onChunk: (chunk: AgentChunk) => void) {}

  /** Takes a chunk that no schema has checked yet. Gives false if it holds anything but a piece of the model's text. */
  add(chunk: AgentChunk): boolean {
    const token = readLoneText(chunk);
    if (!isString(token)) {
      return false;
    }
    const index = chunk.modelChunk?.index ?? undefined;
    if (index !== this.index) {
      this.flush();
    }
    this.index = index;
    this.tokens.push(token);
    return true;
  }

  flush(): void {
    const { tokens, index } = this;
    if (tokens.length === 0) {
      return;
    }
    this.tokens = [];
    const texts = tokens.length > MAX_UNMERGED_TOKENS ? [tokens.join('')] : tokens;
    this.onChunk({ modelChunk: { index, content: texts.map((text) => ({ text })) } });
  }
}

function readLoneText({ modelChunk, customPatch, artifact, genkitChat }: AgentChunk): unknown {
  if (modelChunk?.role !== 'model' || modelChunk.content?.length !== 1) {
    return undefined;
  }
  const part = modelChunk.content[0];
  const other = customPatch ?? artifact ?? genkitChat ?? part?.metadata ?? part?.toolRequest ?? part?.toolResponse;
  return other ? undefined : part?.text;
}
