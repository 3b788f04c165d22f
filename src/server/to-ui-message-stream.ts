import type { UIMessage, UIMessageChunk } from 'ai';
import { isRecord } from '../json';
import { markContinued, openingOf, toResumedCall } from '../messages/continuation';
import { openCallsOf } from '../messages/open-calls';
import { isFinishedAnswer, isQuestion, toolCallIdsOf } from '../messages/ui-parts';
import type { AgentResult, ModelChunk } from '../protocol';
import { randomId } from '../random-id';
import type { AnswerMetadata } from '../translate/answer-metadata';
import { createChunkStream } from '../translate/chunk-stream';
import { createTranslator, type TranslatorOptions } from '../translate/translator';
import type { NeedsApproval } from '../translate/types';

/** What `ai.generateStream(...)` or a flow's `.stream(...)` returns. */
type Source = { stream: AsyncIterable<unknown> } & (
  | { response: PromiseLike<unknown> }
  | { output: PromiseLike<unknown> }
);

interface Options {
  /** The messages of the request. Without them, an answered interrupt cannot continue its message. */
  originalMessages?: UIMessage[];
  /** Gets each failure, and may return the text to show. @default a text that reveals nothing */
  onError?: (error: unknown) => unknown;
  /** The interrupts to show as approval requests. @default none */
  needsApproval?: NeedsApproval;
}

const MASKED = 'An error occurred.';

/** Turns a Genkit stream into chunks for `createUIMessageStreamResponse`. Cancelling it stops reading the source. */
export function toUIMessageStream(source: Source, options: Options = {}): ReadableStream<UIMessageChunk> {
  const { originalMessages = [], onError, needsApproval } = options;
  const output = Promise.resolve('response' in source ? source.response : source.output);
  // A failure also comes through the stream, where it is reported.
  output.catch(() => {});

  const chunks = source.stream[Symbol.asyncIterator]();
  let isCancelled = false;
  const { stream, emit } = createChunkStream(() => {
    isCancelled = true;
    Promise.resolve(chunks.return?.()).catch(() => {});
  });
  const translator = createTranslator(emit, { ...optionsFor(originalMessages), needsApproval });

  async function pump(): Promise<void> {
    let hasStreamed = false;
    for (;;) {
      const { done, value } = await chunks.next();
      if (isCancelled) return;
      if (done) break;
      hasStreamed = true;
      translator.steps.addChunk(toModelChunk(value));
    }
    const { usage, ...result } = toResult(await output, hasStreamed);
    translator.finish(result, usage && { usage });
  }

  pump().catch(async (error: unknown) => {
    if (isCancelled) return;
    const text = await (async () => onError?.(error))().catch(() => undefined);
    translator.cancel((typeof text === 'string' && text) || MASKED);
  });
  return stream;
}

function optionsFor(messages: UIMessage[]): TranslatorOptions {
  const takenIds = new Set(toolCallIdsOf(messages));
  const last = messages.at(-1);
  const continued = messages.findLast((message) => isFinishedAnswer(message) || isQuestion(message));
  if (continued?.role !== 'assistant') return { answerId: last?.role === 'assistant' ? last.id : randomId(), takenIds };

  const resumed = openCallsOf(continued).map(toResumedCall);
  const opening = openingOf(markContinued(continued, resumed), continued !== last)
    // Over HTTP, `ai` 6 refuses the chunk that only `ai` 7 knows.
    .filter((chunk: { type: string }) => chunk.type !== 'tool-approval-response');
  return { answerId: continued.id, takenIds, resumed, opening };
}

function toModelChunk(chunk: unknown): ModelChunk {
  if (typeof chunk === 'string') return { content: [{ text: chunk }] };
  return isRecord(chunk) && Array.isArray(chunk.content) ? chunk : { content: [{ data: chunk }] };
}

/** A model's response, or whatever a flow returned. */
function toResult(output: unknown, hasStreamed: boolean): AgentResult & Pick<AnswerMetadata, 'usage'> {
  if (isRecord(output) && isRecord(output.message) && Array.isArray(output.message.content)) return output;
  const isShown = typeof output === 'string' || (!hasStreamed && output !== undefined && output !== null);
  return isShown ? { message: { role: 'model', content: toModelChunk(output).content ?? [] } } : {};
}
