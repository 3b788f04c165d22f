// A model that pauses has not ended its answer. It is given a call of ours, so that Genkit asks it again.

import { isRequest } from '../../genkit/parts';
import type { Message, ModelChunk, Part } from '../../genkit/protocol';
import { type ModelResponse, messageIn } from '../genkit-route/complete-tool-calls';
import { GO_ON, withoutStandIn } from './prompt';
import { type Envelope, GO_ON_CALL, type Hooks, standInTool } from './quirks/genkit';
import { isPaused } from './quirks/responses';

/** After a call of its own, the model is asked again anyway. */
export function needsGoOnCall(response: ModelResponse): boolean {
  return isPaused(response) && !messageIn(response)?.content.some(isRequest);
}

export function isAboutGoingOn({ toolRequest, toolResponse }: Part): boolean {
  return (toolRequest ?? toolResponse)?.ref === GO_ON_CALL.ref;
}

/** For a `generate` that is no part of the answer. Nobody sees its history, so that can hold the "go on" message itself. */
export function goingOnAfterPauses(hooks: Omit<Required<Hooks>, 'tools'>): Hooks {
  let request: Partial<Envelope['request']> = {};
  return {
    tools: [standInTool],

    generate(envelope, context, next) {
      request = envelope.request;
      const onChunk = (chunk: ModelChunk) => void (chunk.content?.some(isAboutGoingOn) || context.onChunk?.(chunk));
      return hooks.generate(
        { ...envelope, request: { ...envelope.request, messages: envelope.request.messages.flatMap(withoutGoOnCall) } },
        { ...context, onChunk: context.onChunk && onChunk },
        next,
      );
    },

    async model(given, context, next) {
      const response = await hooks.model(withoutStandIn(given), context, next);
      const message = messageIn(response);
      return message && needsGoOnCall(response) && !request.returnToolRequests
        ? { ...response, message: { ...message, content: [...message.content, { toolRequest: GO_ON_CALL }] } }
        : response;
    },

    tool: async (call, context, next) =>
      isAboutGoingOn(call) ? { toolResponse: GO_ON_CALL } : hooks.tool(call, context, next),
  };
}

function withoutGoOnCall(message: Message): Message[] {
  const content = message.content.filter((part) => !isAboutGoingOn(part));
  if (content.length === message.content.length) {
    return [message];
  }
  if (message.role === 'tool') {
    return [GO_ON];
  }
  return content.length > 0 ? [{ ...message, content }] : [];
}
