import { isString } from '../json';
import { isRequest, type Message, type ModelChunk, type Part, type RequestPart } from '../protocol';
import { kindOf } from '../translate/content';
import { findCall } from '../translate/find-call';
import { forProvider, refsOf, uniqueRef, withRef } from './provider-refs';

type Context = { onChunk?: (chunk: ModelChunk) => void };
type ModelRequest = { messages: Message[] };
type ModelResponse = { message?: Message; candidates?: { message?: Message }[] };
type Next = (request: ModelRequest, context: Context) => Promise<ModelResponse>;

/** A call as the provider streamed it, and the ref that the client was given for it. */
interface StreamedCall {
  name: string;
  ref?: string;
  givenRef: string;
  isWhole: boolean;
}

/**
 * Middleware for an agent's `use`. It gives every tool call a ref that is unique in the session, and streams
 * its final input before the tool runs. The provider sees only its own refs, and results in request order.
 */
export function completeToolCalls(): { name: string } {
  // Genkit registers an object like this once, but a function on every call.
  const middleware = { name: 'genkit-chat-transport/completeToolCalls', instantiate: () => ({ model }) };
  return middleware;
}

async function model(request: ModelRequest, context: Context, next: Next): Promise<ModelResponse> {
  const { onChunk } = context;
  const taken = refsOf(request.messages);
  let streamed: StreamedCall[] = [];
  const streamedKinds = new Set<unknown>();

  /** A streamed request counts as partial: Anthropic streams `{}`, and only the response has the input. */
  function relay(part: Part): Part {
    if (part.text !== '') streamedKinds.add(kindOf(part));
    if (!isRequest(part)) return part;
    const { name, ref, input, partial } = part.toolRequest;
    let call = streamed.findLast((other) => !other.isWhole && other.name === name && (!ref || other.ref === ref));
    if (!call) {
      call = { name, ref, givenRef: uniqueRef(ref, taken), isWhole: false };
      streamed.push(call);
    }
    call.isWhole = !partial;
    // The client takes a partial string for a fragment of JSON.
    return {
      ...part,
      toolRequest: { name, ref: call.givenRef, input: isString(input) ? undefined : input, partial: true },
    };
  }

  function complete(part: RequestPart): RequestPart {
    const call = findCall(streamed, part.toolRequest);
    streamed = streamed.filter((other) => other !== call);
    return withRef(part, call?.givenRef ?? uniqueRef(part.toolRequest.ref, taken));
  }

  const response = await next(
    { ...request, messages: forProvider(request.messages) },
    { ...context, onChunk: onChunk && ((chunk) => onChunk({ ...chunk, content: chunk.content?.map(relay) })) },
  );
  // The Gemini and Anthropic plugins answer in the older form, which Genkit reads only if there is no `message`.
  const message = response.message ?? response.candidates?.[0]?.message;
  if (!message?.content.some(isRequest)) return response;

  const content = message.content.map((part) => (isRequest(part) ? complete(part) : part));
  // The result holds only a turn's last message, so text that was not streamed here would never be shown.
  onChunk?.({ content: content.filter((part) => isRequest(part) || !streamedKinds.has(kindOf(part))) });
  return { ...response, message: { ...message, content } };
}
