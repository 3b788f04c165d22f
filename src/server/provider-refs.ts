import { isRecord } from '../json';
import { SKIPPED } from '../messages/open-calls';
import { isRequest, isResponse, type Message, type Part, type RequestPart } from '../protocol';
import { randomId } from '../random-id';
import { findCall } from '../translate/find-call';

// The session holds unique refs, and the provider must get back its own. The ref that a made-up one
// replaced is kept in the request's `metadata.genkitChat.providerRef`: see docs/formats.md.

const MADE_UP = 'made-up-';

export function refsOf(messages: Message[]): Set<string | undefined> {
  return new Set(messages.flatMap(({ content }) => content.map((part) => part.toolRequest?.ref)));
}

export function uniqueRef(providerRef: string | undefined, taken: Set<string | undefined>): string {
  const ref = providerRef && !taken.has(providerRef) ? providerRef : MADE_UP + randomId();
  taken.add(ref);
  return ref;
}

export function withRef(part: RequestPart, ref: string): RequestPart {
  const { partial: _, ref: providerRef, ...request } = part.toolRequest;
  const isReplaced = providerRef && providerRef !== ref;
  const metadata = isReplaced && { metadata: { ...part.metadata, genkitChat: { v: 1, providerRef } } };
  return { ...part, toolRequest: { ...request, ref }, ...metadata };
}

/** The history with the provider's own refs, and with a response for each request, in request order. */
export function forProvider(messages: Message[]): Message[] {
  return messages.flatMap((message, index) => {
    if (message.role === 'tool') return inRequestOrder(message, messages[index - 1]);
    if (!message.content.some(isRequest)) return message;
    const content = message.content.map((part) =>
      isRequest(part) ? { ...part, toolRequest: withProviderRef(part.toolRequest, part) } : part,
    );
    // A client that does not know of an open call sends its message straight after it.
    const isPassedOver = messages[index + 1]?.role === 'user';
    return [{ ...message, content }, ...(isPassedOver ? [skipAll(message)] : [])];
  });
}

function inRequestOrder(message: Message, previous: Message | undefined): Message {
  let left = message.content.filter(isResponse).map((part) => ({ ...part.toolResponse, part }));
  const ordered = (previous?.content ?? []).filter(isRequest).flatMap((request): Part[] => {
    const response = findCall(left, request.toolRequest);
    left = left.filter((other) => other !== response);
    return response ? [{ ...response.part, toolResponse: withProviderRef(response.part.toolResponse, request) }] : [];
  });
  const others = message.content.filter((part) => !isResponse(part));
  return { ...message, content: [...ordered, ...left.map(({ part }) => part), ...others] };
}

function skipAll({ content }: Message): Message {
  const responses = content.filter(isRequest).map((request) => {
    const { name, ref } = request.toolRequest;
    return { toolResponse: withProviderRef({ name, ref, output: SKIPPED }, request) };
  });
  return { role: 'tool', content: responses };
}

function withProviderRef<Call extends { ref?: string }>(call: Call, { metadata }: RequestPart): Omit<Call, 'ref'> {
  const { ref, ...rest } = call;
  if (!ref?.startsWith(MADE_UP)) return call;
  const providerRef = isRecord(metadata?.genkitChat) && metadata.genkitChat.providerRef;
  return providerRef ? { ...rest, ref: providerRef } : rest;
}
