// The session holds unique refs, and the provider must get back its own.
import { readStamp, withStamp } from '../../formats/stamp';
import { queueCalls } from '../../genkit/call-queue';
import { isRequest, isResponse } from '../../genkit/parts';
import type { Message, Part, RequestPart } from '../../genkit/protocol';
import { SKIPPED } from '../../history/call-answers';
import { randomId } from '../../util/random-id';

const MADE_UP = 'made-up-';

export function madeUpRef(): string {
  return MADE_UP + randomId();
}

/** A whole request under the session's ref, stamped with the provider's if that was another. */
export function withRef(part: RequestPart, ref: string): RequestPart {
  const { partial: _, ref: providerRef, ...request } = part.toolRequest;
  const renamed = { ...part, toolRequest: { ...request, ref } };
  return providerRef && providerRef !== ref ? withStamp(renamed, { providerRef }) : renamed;
}

/** The history with the provider's own refs, and with a response for each request, in request order. */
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
