import { isRequest, kindOf } from '../../genkit/parts';
import type { ModelChunk } from '../../genkit/protocol';
import { type CallModel, type HookContext, type ModelRequest, type ModelResponse, messageIn } from './model-hook';
import { withProviderRefs } from './provider-refs';
import { SessionRefs } from './session-refs';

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
