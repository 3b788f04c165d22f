import type { Usage } from '../../formats/answer-metadata';
import { readStamp, withStamp } from '../../formats/stamp';
import { CallQueue, keyOfCall, queueCalls } from '../../genkit/call-queue';
import { isRequest, isResponse, kindOf } from '../../genkit/parts';
import type { Message, ModelChunk, Part, RequestPart } from '../../genkit/protocol';
import { SKIPPED } from '../../history/call-answers';
import { isString } from '../../util/json';
import { randomId } from '../../util/random-id';

const MADE_UP = 'made-up-';

/**
 * Middleware for an agent on Genkit's own route. It gives every tool call a ref that is unique in the session, and
 * streams its final input before the tool runs. The provider sees only its own refs, and results in request order.
 * Put it after any retry or fallback middleware. The chat server's middleware includes it.
 *
 * @example
 * ai.defineAgent({ name: 'assistant', tools, use: [completeToolCalls()] });
 */
export function completeToolCalls(): { name: string } {
  // Genkit registers an object like this once, but a function on every call.
  const middleware = {
    name: 'genkit-chat-transport/completeToolCalls',
    instantiate: () => ({ model: callModelCompleting }),
  };
  return middleware;
}

export async function callModelCompleting(
  request: ModelRequest,
  context: HookContext,
  next: CallModel,
): Promise<ModelResponse> {
  const { onChunk } = context;
  const refs = new SessionRefs(request.messages);
  const streamedKinds = new Set<unknown>();

  function relay(chunk: ModelChunk): void {
    for (const part of chunk.content ?? []) {
      if (part.text !== '') {
        streamedKinds.add(kindOf(part));
      }
    }
    onChunk?.({ ...chunk, content: chunk.content?.map((part) => refs.forStreamed(part)) });
  }

  const prompt = { ...request, messages: withProviderRefs(request.messages) };
  const response = await next(prompt, { ...context, onChunk: onChunk && relay });
  const message = messageIn(response);
  if (!message?.content.some(isRequest)) {
    return response;
  }

  const content = message.content.map((part) => refs.forWhole(part));
  // The result holds only a turn's last message, so text that was not streamed here would never be shown.
  onChunk?.({ content: content.filter((part) => isRequest(part) || !streamedKinds.has(kindOf(part))) });
  return { ...response, message: { ...message, content } };
}

export interface HookContext<Chunk = ModelChunk> {
  onChunk?: (chunk: Chunk) => void;
  abortSignal?: AbortSignal;
  /** Genkit calls it when an action starts, once that action's input has passed its schema. */
  onTraceStart?: () => void;
}

export interface ModelRequest {
  messages: Message[];
  config?: unknown;
  tools?: { name: string; inputSchema?: { type?: unknown } | null }[];
}

export interface ModelResponse {
  message?: Message;
  candidates?: { message?: Message; finishReason?: string }[];
  finishReason?: string;
  usage?: Usage;
  /** The provider's own response is in one of these two. */
  raw?: unknown;
  custom?: unknown;
}

export type CallModel = (request: ModelRequest, context: HookContext) => Promise<ModelResponse>;

/** The Gemini and Anthropic plugins answer in the older form, which Genkit reads only if there is no `message`. */
export function messageIn(response: ModelResponse): Message | undefined {
  return response.message ?? response.candidates?.[0]?.message;
}

export function finishReasonIn(response: ModelResponse): string | undefined {
  return response.finishReason ?? response.candidates?.[0]?.finishReason;
}

/** Gives the calls of one model message refs that are unique in the session, the same while streaming and when whole. */
export class SessionRefs {
  private readonly taken = new Set<string | undefined>();
  /** The refs that were streamed, filed under the provider's name and ref. */
  private streamed = new CallQueue<string>();
  /** Those of them whose input is still growing. */
  private readonly growing = new Map<string, string>();

  private readonly isWholeSession: boolean;

  /** If `history` is only the session's end, any ref of the provider's may have been used before. */
  constructor(history: Message[], { isWholeSession = true } = {}) {
    this.isWholeSession = isWholeSession;
    for (const { content } of history) {
      for (const { toolRequest } of content) {
        this.taken.add(toolRequest?.ref);
      }
    }
  }

  /** A streamed request counts as partial: Anthropic streams `{}`, and only the response has the input. */
  forStreamed(part: Part): Part {
    if (!isRequest(part)) {
      return part;
    }
    const { name, ref: providerRef, input, partial } = part.toolRequest;
    // A provider may give its ref only with a call's first piece.
    const keys = [keyOfCall({ name, ref: providerRef }), keyOfCall({ name })] as const;
    const ref = this.growing.get(keys[0]) ?? this.begin(name, providerRef);
    for (const key of keys) {
      if (partial) {
        this.growing.set(key, ref);
      } else if (this.growing.get(key) === ref) {
        this.growing.delete(key);
      }
    }
    // The client takes a partial string for a fragment of JSON.
    return { ...part, toolRequest: { name, ref, input: isString(input) ? undefined : input, partial: true } };
  }

  forWhole(part: Part): Part {
    if (!isRequest(part)) {
      return part;
    }
    return withRef(part, this.streamed.take(part.toolRequest) ?? this.unique(part.toolRequest.ref));
  }

  /** The model begins its message again. The refs so far stay taken, since the client has seen them. */
  forgetStreamed(): void {
    this.streamed = new CallQueue();
    this.growing.clear();
  }

  private begin(name: string, providerRef: string | undefined): string {
    const ref = this.unique(providerRef);
    this.streamed.add(ref, { name, ref: providerRef });
    return ref;
  }

  private unique(providerRef: string | undefined): string {
    const ref = providerRef && this.isWholeSession && !this.taken.has(providerRef) ? providerRef : madeUpRef();
    this.taken.add(ref);
    return ref;
  }
}

function madeUpRef(): string {
  return MADE_UP + randomId();
}

/** A whole request under the session's ref, stamped with the provider's if that was another. */
function withRef(part: RequestPart, ref: string): RequestPart {
  const { partial: _, ref: providerRef, ...request } = part.toolRequest;
  const renamed = { ...part, toolRequest: { ...request, ref } };
  return providerRef && providerRef !== ref ? withStamp(renamed, { providerRef }) : renamed;
}

/** The session holds unique refs. This gives the provider its own back, and a response for each request, in order. */
export function withProviderRefs(messages: Message[]): Message[] {
  // A loop, since this runs over the whole chat before each model call, and `flatMap` is slow.
  const history: Message[] = [];
  for (const [index, message] of messages.entries()) {
    if (message.role === 'tool') {
      history.push(inRequestOrder(message, messages[index - 1]));
    } else if (message.content.some(isRequest)) {
      const content = message.content.map((part) =>
        isRequest(part) ? { ...part, toolRequest: withProviderRef(part.toolRequest, part) } : part,
      );
      // A client that does not know of an open call sends its message straight after it.
      const isPassedOver = messages[index + 1]?.role === 'user';
      history.push({ ...message, content }, ...(isPassedOver ? [skipAll(message)] : []));
    } else {
      history.push(message);
    }
  }
  return history;
}

function inRequestOrder(message: Message, previous: Message | undefined): Message {
  const responses = queueCalls(message.content.filter(isResponse), ({ toolResponse }) => toolResponse);
  const ordered = (previous?.content ?? []).filter(isRequest).flatMap((request): Part[] => {
    const response = responses.take(request.toolRequest);
    return response ? [{ ...response, toolResponse: withProviderRef(response.toolResponse, request) }] : [];
  });
  const others = message.content.filter((part) => !isResponse(part));
  return { ...message, content: [...ordered, ...responses.calls, ...others] };
}

function skipAll({ content }: Message): Message {
  const responses = content.filter(isRequest).map((request) => {
    const { name, ref } = request.toolRequest;
    return { toolResponse: withProviderRef({ name, ref, output: SKIPPED }, request) };
  });
  return { role: 'tool', content: responses };
}

function withProviderRef<Call extends { ref?: string }>(call: Call, request: RequestPart): Omit<Call, 'ref'> {
  const { ref, ...rest } = call;
  if (!ref?.startsWith(MADE_UP)) {
    return call;
  }
  const { providerRef } = readStamp(request);
  return providerRef ? { ...rest, ref: providerRef } : rest;
}
