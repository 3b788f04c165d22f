// What sets one provider apart from another: in a prompt, in how an answer ends, and in what it counts.
import type { Usage } from '../../../formats/answer-summary';
import { readStamp } from '../../../formats/stamp';
import { isRequest, isResponse, kindOf, signatureOf } from '../../../genkit/parts';
import type { Message, Part } from '../../../genkit/protocol';
import { fieldsOf } from '../../../util/json';
import { finishReasonIn, type ModelResponse, messageIn } from '../../calls/model-hook';
import { saysSomething } from './prompt';

/** Gemini checks that the calls of the current turn are signed, and documents this for those of another model. */
const UNSIGNED_FOR_GEMINI = { thoughtSignature: 'skip_thought_signature_validator' };

/** The plugin that serves a model. A model that the app has defined by itself has none. */
export function providerOf(modelName: string): string | undefined {
  return /^([^/]+)\//.exec(modelName)?.[1];
}

/** A message that another provider wrote loses what only that one can read, and its calls get ids. */
export function forModel(prompt: Message[], modelName: string): Message[] {
  const provider = providerOf(modelName);
  const isGemini = /gemini/.test(modelName);
  const isClaude = /claude/.test(modelName);
  const isForeign = (message: Message | undefined) => {
    const writer = message?.role === 'model' ? readStamp(message).provider : provider;
    // Earlier releases noted no provider, but Gemini is the one whose calls lack ids.
    const lacksIds = () => message?.content.some(({ toolRequest }) => toolRequest && !toolRequest.ref);
    return writer ? writer !== provider : Boolean(provider && !isGemini && lacksIds());
  };

  const adapted = prompt.map((message, index) => {
    if (isForeign(message)) {
      return { ...message, content: withIds(withoutProviderParts(message.content, isGemini), index) };
    }
    const answersForeign = message.role === 'tool' && isForeign(prompt[index - 1]);
    return answersForeign ? { ...message, content: withIds(message.content, index - 1) } : message;
  });
  if (!provider) {
    return adapted;
  }
  const forPlugin = ({ content }: Message) =>
    content.filter((part) => !isClaude || isTakenByClaude(part)).map(withDataAsText);
  return adapted
    .map((message) => ({ ...message, content: forPlugin(message) }))
    .filter(({ content }) => content.length > 0);
}

export function isReasoning(part: Part): boolean {
  return kindOf(part) === 'reasoning' || part.custom?.redactedThinking !== undefined;
}

function withoutProviderParts(content: Part[], isGemini: boolean): Part[] {
  const firstCall = content.find(isRequest);
  return content.flatMap((part) => {
    const { metadata: _, custom, ...unsigned } = part;
    if (isReasoning(part) || !saysSomething(part)) {
      return [];
    }
    if (kindOf(unsigned) === undefined && custom) {
      // Such as the code that Gemini ran, which the screen shows.
      return { text: JSON.stringify(custom) };
    }
    return isGemini && part === firstCall ? { ...unsigned, metadata: UNSIGNED_FOR_GEMINI } : unsigned;
  });
}

/** Responses are in the order of their requests. An id follows from the call's place, so it is the same in each prompt. */
function withIds(content: Part[], messageIndex: number): Part[] {
  let count = 0;
  const nextId = () => `call_${messageIndex}_${count++}`;
  return content.map((part) => {
    if (isRequest(part)) {
      return { ...part, toolRequest: { ...part.toolRequest, ref: nextId() } };
    }
    return isResponse(part) ? { ...part, toolResponse: { ...part.toolResponse, ref: nextId() } } : part;
  });
}

/** Anthropic's plugin throws on an empty part even if it is signed, and on reasoning that is not. */
function isTakenByClaude(part: Part): boolean {
  return (part.text ?? part.reasoning) !== '' && (part.reasoning === undefined || Boolean(signatureOf(part)));
}

/** No provider's plugin takes a data part. */
function withDataAsText(part: Part): Part {
  return part.data === undefined || part.text !== undefined ? part : { text: JSON.stringify(part.data) };
}

/** The plugins of Anthropic and OpenAI throw a plain error for a file that they cannot send. */
export function isUnsupportedContent(error: unknown): boolean {
  return /Unsupported (media type|genkit part)/.test(String(fieldsOf(error).message));
}

/** Plugins report these as a finish like any other, often with an empty message. */
export function findFlaw(response: ModelResponse): 'declined' | 'malformed' | undefined {
  const finishReason = finishReasonIn(response);
  const { stop_reason: claude, candidates, choices } = fieldsOf(response.raw ?? response.custom);
  const firstOf = (list: unknown) => fieldsOf(Array.isArray(list) ? list[0] : undefined);
  if (finishReason === 'blocked' || claude === 'refusal' || fieldsOf(firstOf(choices).message).refusal) {
    return 'declined';
  }
  const isBlank = !messageIn(response)?.content.some(saysSomething);
  const isUnexplained = finishReason === 'other' || finishReason === 'unknown';
  return firstOf(candidates).finishReason === 'MALFORMED_FUNCTION_CALL' || (isBlank && isUnexplained)
    ? 'malformed'
    : undefined;
}

/** Anthropic gives no total, and counts the tokens of its cache apart from the input. */
export function withTotal(usage: Usage): Usage {
  const { cache_read_input_tokens: cached, cache_creation_input_tokens: cacheWrites } = fieldsOf(usage.custom);
  const counts = [usage.inputTokens, usage.outputTokens, usage.thoughtsTokens, cached, cacheWrites];
  const sum = counts.reduce<number>((total, count) => total + (typeof count === 'number' ? count : 0), 0);
  return { ...(cached ? { cachedContentTokens: cached } : {}), ...usage, totalTokens: usage.totalTokens ?? sum };
}

export function addedUp(total: Usage, added: Usage | undefined): Usage {
  const sums = Object.entries(withTotal(added ?? {})).flatMap(([counter, count]) => {
    const soFar = total[counter];
    return typeof count === 'number' ? [[counter, count + (typeof soFar === 'number' ? soFar : 0)]] : [];
  });
  return { ...total, ...Object.fromEntries(sums) };
}
