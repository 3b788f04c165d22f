// What providers and their plugins must be sent. test/server/provider-quirks.test.ts has a test for each.

import { readStamp } from '../../../formats/stamp';
import { isRequest, isResponse, isServerToolDump, kindOf, saysSomething, signatureOf } from '../../../genkit/parts';
import type { Message, Part } from '../../../genkit/protocol';
import { isRecord, isString } from '../../../util/json';
import type { ModelRequest } from '../../genkit-route/complete-tool-calls';

/** Gemini checks that the calls of the current turn are signed, and documents this for those of another model. */
const UNSIGNED_FOR_GEMINI = { thoughtSignature: 'skip_thought_signature_validator' };

/** The plugin that serves a model. A model that the app has defined by itself has none. */
export function providerOf(modelName: string): string | undefined {
  return /^([^/]+)\//.exec(modelName)?.[1];
}

/** A message that another provider wrote loses what only that one can read, and its calls get ids. */
export function forModel({ messages: prompt, tools = [] }: ModelRequest, modelName: string): Message[] {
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
  const toolNames = new Set(tools.map(({ name }) => name));
  const forPlugin = ({ content }: Message) =>
    content
      .filter((part) => !isClaude || isTakenByClaude(part))
      .map((part) => withPlainName(withDataAsText(withoutEncryptedPages(part)), toolNames))
      .map((part) => (isClaude || isGemini ? withObjectInput(part) : part));
  const staysInResult = (part: Part) => isGemini && ['googleai', 'vertexai'].includes(provider) && Boolean(part.media);
  return adapted
    .flatMap((message) => withResultContentApart(message, staysInResult))
    .map((message) => ({ ...message, content: forPlugin(message) }))
    .filter(({ content }) => content.length > 0);
}

/** Only Gemini's own plugins pass on the `content` of a multipart tool's result, and its API takes only files there. */
function withResultContentApart(message: Message, stays: (part: Part) => boolean): Message[] {
  const extras = message.content.flatMap(({ toolResponse }) => {
    const moved = toolResponse?.content?.filter((part) => !stays(part)) ?? [];
    return moved.length > 0 ? [{ text: `[The tool ${toolResponse?.name} also gave this.]` }, ...moved] : [];
  });
  if (extras.length === 0) {
    return [message];
  }
  const content = message.content.map((part) => {
    const kept = part.toolResponse?.content?.filter(stays);
    return isResponse(part)
      ? { ...part, toolResponse: { ...part.toolResponse, content: kept?.length ? kept : undefined } }
      : part;
  });
  return [
    { ...message, content },
    { role: 'user', content: extras },
  ];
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

/** Claude and Gemini take only an object as a call's input, and another model may have written anything. */
function withObjectInput(part: Part): Part {
  const { toolRequest } = part;
  return toolRequest && !isRecord(toolRequest.input)
    ? { ...part, toolRequest: { ...toolRequest, input: { input: toolRequest.input } } }
    : part;
}

/** A model may make up a tool's name that its provider refuses in the next prompt. */
function withPlainName(part: Part, toolNames: Set<string>): Part {
  const { toolRequest, toolResponse } = part;
  const given = (toolRequest ?? toolResponse)?.name;
  if (given === undefined || toolNames.has(given)) {
    return part;
  }
  const name = given.replace(/[^\w-]/g, '_').slice(0, 64) || '_';
  return toolRequest
    ? { ...part, toolRequest: { ...toolRequest, name } }
    : { ...part, toolResponse: { ...toolResponse, name } };
}

/** Anthropic's plugin sends search results back as text, where their encrypted pages only cost tokens. */
export function withoutEncryptedPages(part: Part): Part {
  const text = isServerToolDump(part) && part.text?.replace(/"encrypted_content":"[^"]*",?/g, '');
  return text ? { ...part, text } : part;
}

/** Providers refuse half of a surrogate pair, which text that was cut may end in. What has none stays the same object. */
export function withWholeCharacters<Value>(value: Value): Value {
  const whole = (_key: string, each: unknown) => {
    if (isRecord(each)) {
      return Object.fromEntries(Object.entries(each).map(([key, field]) => [key.toWellFormed(), field]));
    }
    return isString(each) ? each.toWellFormed() : each;
  };
  return hasHalfCharacter(value) ? JSON.parse(JSON.stringify(value, whole)) : value;
}

// A loop, since this goes through the whole chat before each model call.
function hasHalfCharacter(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) {
    return isString(value) && !value.isWellFormed();
  }
  for (const key of Object.keys(value)) {
    if (!key.isWellFormed() || hasHalfCharacter(Reflect.get(value, key))) {
      return true;
    }
  }
  return false;
}

/** Each plugin has its own names for a provider's tools, for thinking, and for an answer's length and form. */
const ANSWER_SETTING =
  /tool|function|search|retrieval|execution|urlContext|maps|mcp|think|reason|effort|budget|token|predict|^stop|response|output/i;

/** The rest stays, since it says which version to ask, where, with which key, and what the provider may keep. */
export function withoutAnswerSettings(config: unknown): unknown {
  return isRecord(config)
    ? Object.fromEntries(Object.entries(config).filter(([key]) => !ANSWER_SETTING.test(key)))
    : config;
}
