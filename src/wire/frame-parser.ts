import { createParser } from 'eventsource-parser';
import { GenkitChatError } from '../genkit-chat-error';
import { fieldsOf, isRecord, parseJson } from '../json';
import type { AgentChunk, AgentResult } from '../protocol';
import { reportedError, unexpectedBody } from './errors';
import { createTokenRun } from './token-run';

/** The server's last word on a turn. `isFrame` tells an error frame from a result that failed. */
export type Ending =
  | { result: AgentResult; error?: undefined; isFrame?: undefined }
  | { result?: undefined; error: GenkitChatError; isFrame?: boolean };

/** Takes the next text, or none at the body's end. Gives the ending once it is read; throws on what is no Genkit stream. */
export type FrameParser = (text?: string) => Ending | undefined;

/** `progress` counts the chunks handed on over all of a turn's connections. A replay skips that many. */
export function createFrameParser(
  onChunk: (chunk: AgentChunk) => void,
  progress: { count: number },
  maxFrameLength: number,
): FrameParser {
  const tokens = createTokenRun(onChunk);
  let toSkip = progress.count;
  let ending: Ending | undefined;
  // Tells a web page from a stream with a stray line in it.
  let sawFrame = false;
  // Tells a frame that the connection cut short from a malformed one.
  let bodyIsOver = false;

  function refuseOversized(): never {
    throw new GenkitChatError('RESOURCE_EXHAUSTED', `A frame is longer than maxFrameLength (${maxFrameLength}).`);
  }

  function onFrame(text: string, isError?: boolean): void {
    if (ending) return;
    if (text.length > maxFrameLength) refuseOversized();
    sawFrame = true;
    if (!toSkip && tokens.add(text)) {
      progress.count++;
      return;
    }
    const frame = parseJson(text);
    if (frame === undefined && bodyIsOver) return;
    if (isError || fieldsOf(frame).error) ending = { error: reportedError(frame ?? text), isFrame: true };
    else if (!isRecord(frame)) throw malformed(text);
    else if (!frame.message) ending = 'result' in frame ? endingOf(toPayload(frame.result ?? {}, text)) : undefined;
    else if (toSkip) toSkip--;
    else {
      progress.count++;
      onChunk(toPayload(frame.message, text));
    }
  }

  const parser = createParser({
    maxBufferSize: maxFrameLength,
    onEvent({ event = 'message', data }) {
      if (data && (event === 'message' || event === 'error')) onFrame(data, event === 'error');
    },
    // `error:` frames and bare JSON lines are no part of SSE, so they come as unknown fields.
    onError({ type, field, value = '', line = '' }) {
      if (type === 'max-buffer-size-exceeded') refuseOversized();
      if (field === 'error') onFrame(value, true);
      else if (line.startsWith('{')) onFrame(line);
      else if (!sawFrame && line.trim() && !/^(END$|[a-z-]+:)/.test(line)) {
        throw unexpectedBody(line);
      }
    },
  });

  return (text) => {
    bodyIsOver = text === undefined;
    try {
      parser.feed(text ?? '\n\n');
    } finally {
      tokens.flush();
    }
    return ending;
  };
}

/** A model's or a tool's failure comes as a result, whose `message` is the previous turn's answer. */
function endingOf(result: AgentResult): Ending {
  return result.error || result.finishReason === 'failed' ? { error: reportedError(result.error) } : { result };
}

function malformed(text: string): GenkitChatError {
  return new GenkitChatError('DATA_LOSS', `A frame is not Genkit's JSON (${text.slice(0, 80)}).`);
}

/** Checks as much of a chunk or a result as the translator relies on. */
function toPayload(value: unknown, text: string): AgentChunk & AgentResult {
  if (!isRecord(value)) throw malformed(text);
  const list = fieldsOf(value.modelChunk ?? value.message).content ?? value.customPatch ?? [];
  if (!Array.isArray(list) || !list.every(isRecord)) throw malformed(text);
  return value;
}
