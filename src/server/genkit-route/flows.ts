import type { UIMessage, UIMessageChunk } from 'ai';
import type { MessageData, ToolRequestPart, ToolResponsePart } from 'genkit';
import * as v from 'valibot';
import type { Usage } from '../../formats/answer-metadata';
import { GenkitChatError } from '../../genkit/errors';
import type { AgentResult, Message, ModelChunk, Resume } from '../../genkit/protocol';
import { assertShallow } from '../../genkit/wire-json';
import { toHistory, withCallsOpen } from '../../history/client-state';
import { recordOfContinuation, toTranslatorOptions } from '../../history/continuation';
import { findNextTurn, requireNextTurn } from '../../history/next-turn';
import { toResume } from '../../history/resume';
import { isQuestion, listToolCallIds } from '../../history/ui-messages';
import { isToolPart, splitSteps } from '../../history/ui-parts';
import { createChunkStream } from '../../translate/chunk-stream';
import type { NeedsApproval } from '../../translate/needs-approval';
import { Translator, type TranslatorOptions } from '../../translate/translator';
import { isRecord, isString } from '../../util/json';
import { randomId } from '../../util/random-id';
import { ignore } from '../../util/waiting';

const MASKED = 'An error occurred.';

/** What `toGenerateOptions` gives, to spread into `ai.generateStream`. */
export interface GenerateOptionsFromUI {
  messages: MessageData[];
  resume?: { respond?: ToolResponsePart[]; restart?: ToolRequestPart[] };
}

/**
 * The history for a plain flow, with `model` and `tool` messages in a valid order. All of it comes from the client,
 * tool input and approvals included. Throws a `GenkitChatError` if there is nothing to send or a call is unanswered.
 *
 * @example
 * const source = ai.generateStream({ ...toGenerateOptions(messages), tools });
 */
export function toGenerateOptions(uiMessages: UIMessage[]): GenerateOptionsFromUI {
  if (!v.is(v.array(v.object({ parts: v.array(v.object({ type: v.string() })) })), uiMessages)) {
    throw new GenkitChatError(
      'INVALID_ARGUMENT',
      "toGenerateOptions takes a list of UI messages, such as the request's `messages`.",
    );
  }
  assertShallow(uiMessages);
  const next = requireNextTurn(uiMessages);
  if (next.kind === 'ask') {
    return toOptions(uiMessages.slice(0, uiMessages.findLastIndex(isQuestion) + 1).flatMap(toHistory));
  }

  // A retry leaves out the text that the failed attempt ended in, and keeps the tools that ran.
  const { earlier, answer, calls } = next;
  const steps = splitSteps(answer.parts);
  const keptSteps = steps.slice(0, steps.findLastIndex((step) => step.some(isToolPart)) + 1);
  const messages = [...earlier, { ...answer, parts: keptSteps.flat() }].flatMap(toHistory);
  const endsInOpenCalls = calls.some(({ part }) => keptSteps.at(-1)?.includes(part));
  return endsInOpenCalls ? toOptions(withCallsOpen(messages), toResume(calls)) : toOptions(messages);
}

function toOptions(messages: Message[], resume?: Resume): GenerateOptionsFromUI {
  // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
  return { messages, ...(resume && { resume }) } as GenerateOptionsFromUI;
}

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
