import type { UIMessage, UIMessageChunk } from 'ai';
import type { Usage } from '../../formats/answer-summary';
import type { AgentResult, ModelChunk } from '../../genkit/protocol';
import { listToolCallIds } from '../../history/ui-messages';
import { createChunkStream } from '../../translate/chunk-stream';
import type { NeedsApproval } from '../../translate/needs-approval';
import { Translator, type TranslatorOptions } from '../../translate/translator';
import { recordOfContinuation, toTranslatorOptions } from '../../turn/continuation';
import { findNextTurn } from '../../turn/next-turn';
import { isRecord, isString } from '../../util/json';
import { randomId } from '../../util/random-id';
import { ignore } from '../../util/waiting';

/** What `ai.generateStream(...)` or a flow's `.stream(...)` returns. */
export type GenkitStreamSource = { stream: AsyncIterable<unknown> } & (
  | { response: PromiseLike<unknown> }
  | { output: PromiseLike<unknown> }
);

/** The options of `toUIMessageStream`. */
export interface UIMessageStreamOptions {
  /**
   * The messages of the request. Without them, an answered interrupt cannot continue its message.
   * @default none
   */
  originalMessages?: UIMessage[];
  /**
   * Gets each failure, and may return the text to show.
   * @default the text is `An error occurred.`
   */
  onError?: (error: unknown) => unknown;
  /**
   * The interrupts to show as approval requests: tool names, or a function that picks them.
   * @default none
   */
  needsApproval?: NeedsApproval;
}

const MASKED = 'An error occurred.';

/**
 * Turns the stream of a plain flow, or of `ai.generateStream`, into UI chunks. Cancelling it stops reading the source.
 *
 * @example
 * const source = ai.generateStream(toGenerateOptions(messages));
 * return createUIMessageStreamResponse({ stream: toUIMessageStream(source, { originalMessages: messages }) });
 */
export function toUIMessageStream(
  source: GenkitStreamSource,
  options: UIMessageStreamOptions = {},
): ReadableStream<UIMessageChunk> {
  const { originalMessages = [], onError, needsApproval } = options;
  const output = Promise.resolve('response' in source ? source.response : source.output);
  // A failure also comes through the stream, where it is reported.
  output.catch(ignore);

  const chunks = source.stream[Symbol.asyncIterator]();
  let isCancelled = false;
  const { stream, emit } = createChunkStream(() => {
    isCancelled = true;
    Promise.resolve(chunks.return?.()).catch(ignore);
  });
  const translator = new Translator(emit, { ...translatorOptionsFor(originalMessages), needsApproval });

  async function translateAll(): Promise<void> {
    let hasStreamed = false;
    for (let next = await chunks.next(); !next.done; next = await chunks.next()) {
      if (isCancelled) {
        return;
      }
      hasStreamed = true;
      translator.steps.addChunk(toModelChunk(next.value));
    }
    const { usage, ...result } = toResult(await output, { hasStreamed });
    translator.finish(result, usage && { usage });
  }

  translateAll().catch(async (error: unknown) => {
    if (isCancelled) {
      return;
    }
    const text = await (async () => onError?.(error))().catch(ignore);
    translator.fail(isString(text) && text ? text : MASKED);
  });
  return stream;
}

function translatorOptionsFor(messages: UIMessage[]): TranslatorOptions {
  const takenIds = listToolCallIds(messages);
  const last = messages.at(-1);
  const next = findNextTurn(messages);
  if (!next || next.kind === 'ask') {
    return { answerId: last?.role === 'assistant' ? last.id : randomId(), takenIds: new Set(takenIds) };
  }

  const record = { answerId: next.answer.id, takenIds, ...recordOfContinuation(next) };
  const options = toTranslatorOptions(record, { startsEmpty: next.answer !== last });
  // Over HTTP, `ai` 6 refuses the chunk that only `ai` 7 knows.
  const firstChunks = options.firstChunks?.filter((chunk: { type: string }) => chunk.type !== 'tool-approval-response');
  return { ...options, firstChunks };
}

function toModelChunk(chunk: unknown): ModelChunk {
  if (isString(chunk)) {
    return { content: [{ text: chunk }] };
  }
  return isRecord(chunk) && Array.isArray(chunk.content) ? chunk : { content: [{ data: chunk }] };
}

/** A model's response, or whatever a flow returned. */
function toResult(output: unknown, { hasStreamed }: { hasStreamed: boolean }): AgentResult & { usage?: Usage } {
  const isModelResponse = isRecord(output) && isRecord(output.message) && Array.isArray(output.message.content);
  if (isModelResponse) {
    return output;
  }
  const isOnlyContent = !hasStreamed && output !== undefined && output !== null;
  return isString(output) || isOnlyContent
    ? { message: { role: 'model', content: toModelChunk(output).content ?? [] } }
    : {};
}
