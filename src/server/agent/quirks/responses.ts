// What providers mean, where their plugins lose it. test/server/provider-quirks.test.ts has a test for each.

import type { Usage } from '../../../formats/answer-metadata';
import { type Stamp, withStamp } from '../../../formats/stamp';
import { isRequest, isServerToolDump, saysSomething } from '../../../genkit/parts';
import type { Part, RequestPart } from '../../../genkit/protocol';
import { fieldsOf, isString, parseJson, recordsIn } from '../../../util/json';
import { finishReasonIn, type ModelResponse, messageIn } from '../../genkit-route/complete-tool-calls';

/** The plugins of Anthropic and OpenAI throw a plain error for a file that they cannot send. */
export function isUnsupportedContent(error: unknown): boolean {
  return /Unsupported (media type|genkit part)/.test(String(fieldsOf(error).message));
}

/** No plugin and no provider has a status for a file that it cannot take. */
export function speaksOfFile(error: unknown): boolean {
  const words = String(fieldsOf(error).message).replace(/https?:\S+/g, '');
  return /(\b|_)(files?|images?|documents?|pdf|(media|mime|content)[ _-]?type)(\b|_)/i.test(words);
}

/** No provider has a status for a prompt that does not fit its window. */
export function saysTooLong(error: unknown): boolean {
  const words =
    /(prompt|input) is too long|exceeds? (the )?(available )?context (limit|window|size)|exceeds the maximum number of tokens|maximum context length/i;
  return words.test(String(fieldsOf(error).message));
}

/** The provider's own response, as far as we read it. Claude's has the first three, and the others one of the last two. */
function readRaw(response: ModelResponse) {
  const { stop_reason: stopReason, content, usage, choices, candidates } = fieldsOf(response.raw ?? response.custom);
  return {
    stopReason,
    blocks: recordsIn(content),
    usage: fieldsOf(usage),
    openAi: fieldsOf(recordsIn(choices)[0]?.message),
    gemini: fieldsOf(recordsIn(candidates)[0]),
  };
}

/** Plugins report these as a finish like any other, often with an empty message. */
export function findFlaw(response: ModelResponse): 'declined' | 'malformed' | undefined {
  const finishReason = finishReasonIn(response);
  const { stopReason, openAi, gemini } = readRaw(response);
  if (finishReason === 'blocked' || stopReason === 'refusal' || openAi.refusal) {
    return 'declined';
  }
  const isBlank = !messageIn(response)?.content.some(saysSomething);
  const isUnexplained = finishReason === 'other' || finishReason === 'unknown';
  return gemini.finishReason === 'MALFORMED_FUNCTION_CALL' || (isBlank && isUnexplained) ? 'malformed' : undefined;
}

/** Claude ends its message in the middle of a long search, and expects to be asked again. */
export function isPaused(response: ModelResponse): boolean {
  return readRaw(response).stopReason === 'pause_turn';
}

/** The response with what its plugin has left in the raw one: the real end, cache counters, inputs and sources. */
export function mendResponse(response: ModelResponse): ModelResponse {
  const raw = readRaw(response);
  const given = messageIn(response);
  const finishReason = CLAUDE_ENDS.get(raw.stopReason) ?? finishReasonIn(response);
  const isClaude = raw.stopReason !== undefined;
  const usage = isClaude ? { ...response.usage, custom: response.usage?.custom ?? raw.usage } : response.usage;
  if (!given) {
    return { ...response, usage };
  }

  // Anthropic's SDK repairs arguments as it reads them, and OpenAI's plugin blanks them unless the reason is `tool_calls`.
  const written = [
    ...raw.blocks.filter(({ type }) => type === 'tool_use').map((block) => block.__json_buf),
    ...recordsIn(raw.openAi.tool_calls).map((call) => fieldsOf(call.function).arguments),
  ];
  const cutOff = finishReason === 'length' ? given.content.findLast(saysSomething) : undefined;
  const lastText = given.content.findLast(({ text }) => text);
  const citations = findGrounding(raw.gemini);
  const content = given.content.map((part) => {
    if (isRequest(part)) {
      const json = written.shift();
      return part === cutOff ? withFault(part, 'cut-off') : withWrittenInput(part, json);
    }
    return part === lastText && citations.length > 0 ? { ...part, metadata: { ...part.metadata, citations } } : part;
  });
  return { ...response, finishReason, usage, message: { ...given, content } };
}

const CLAUDE_ENDS = new Map<unknown, string>([
  ['model_context_window_exceeded', 'length'],
  ['pause_turn', 'stop'],
]);

function withWrittenInput(call: RequestPart, json: unknown): Part {
  if (!isString(json)) {
    return call;
  }
  const input = json.trim() === '' ? {} : parseJson(json);
  return input === undefined ? withFault(call, 'not-json') : { ...call, toolRequest: { ...call.toolRequest, input } };
}

/** Its card shows as much of the input as could be read. */
function withFault(call: RequestPart, inputFault: Stamp['inputFault']): Part {
  const { name, ref, input } = call.toolRequest;
  return withStamp({ ...call, toolRequest: { name, ref, input: fieldsOf(input) } }, { inputFault });
}

/** In the shape of Anthropic's citations, which the screen shows as sources. */
function findGrounding({ groundingMetadata }: Record<string, unknown>): { url: unknown; title: unknown }[] {
  return recordsIn(fieldsOf(groundingMetadata).groundingChunks)
    .map(({ web, maps, retrievedContext }) => fieldsOf(web ?? maps ?? retrievedContext))
    .map(({ uri, title }) => ({ url: uri, title }));
}

/** A plugin that throws on a call's arguments does not say whose. This is the message that it streamed, with no call that may run. */
export function toResponseDespite(error: unknown, streamed: Part[]): ModelResponse | undefined {
  const { name, cause, message } = fieldsOf(error);
  const isBadJson =
    [name, fieldsOf(cause).name].includes('SyntaxError') || /^Unable to parse tool parameter/.test(String(message));
  if (!isBadJson || !streamed.some(isRequest)) {
    return undefined;
  }
  const content = streamed.map((part) => (isRequest(part) ? withFault(part, 'not-json') : part));
  return { finishReason: 'stop', message: { role: 'model', content } };
}

/** Anthropic gives no total, and counts the tokens of its cache apart from the input. */
export function withTotal(usage: Usage): Usage {
  const { cache_read_input_tokens: cached } = fieldsOf(usage.custom);
  const totalTokens = usage.totalTokens ?? countInAndOut(usage) + sumOf([usage.thoughtsTokens]);
  return {
    ...(typeof cached === 'number' && cached > 0 ? { cachedContentTokens: cached } : {}),
    ...usage,
    totalTokens,
  };
}

/**
 * How long the next prompt will be, if the response tells. A total has thoughts and searches, which are not sent again,
 * and Claude's input has all the pages that it has searched.
 */
export function measureNextPrompt(response: ModelResponse): number | undefined {
  const { usage } = response;
  return usage?.inputTokens && !messageIn(response)?.content.some(isServerToolDump) ? countInAndOut(usage) : undefined;
}

function countInAndOut({ inputTokens, outputTokens, custom }: Usage): number {
  const { cache_read_input_tokens: cached, cache_creation_input_tokens: cacheWrites } = fieldsOf(custom);
  return sumOf([inputTokens, outputTokens, cached, cacheWrites]);
}

function sumOf(counts: unknown[]): number {
  return counts.reduce<number>((total, count) => total + (typeof count === 'number' ? count : 0), 0);
}
