// What any model gets of the stored history. Each prompt begins with the one before it, so nothing here looks ahead.

import { readStamp } from '../../formats/stamp';
import { saysSomething, signatureOf } from '../../genkit/parts';
import type { Message, Part } from '../../genkit/protocol';
import { isAcceptedBack } from '../../history/content';
import type { TurnFiles } from '../files';
import {
  type CallModel,
  callModelCompleting,
  type HookContext,
  type ModelRequest,
  type ModelResponse,
  withProviderRefs,
} from '../genkit-route/complete-tool-calls';
import { STAND_IN } from './quirks/genkit';

export const GO_ON: Message = { role: 'user', content: [{ text: 'Go on from where you left off.' }] };
/** An imported chat may begin with an answer, and some providers want a user to begin. */
const BEGIN: Message = { role: 'user', content: [{ text: '[The chat begins.]' }] };

/** What the app's model middleware gets in a turn. */
export async function toModelRequest(request: ModelRequest, files: TurnFiles): Promise<ModelRequest> {
  const tools = request.tools?.filter(({ name }) => name !== STAND_IN);
  return { ...request, tools, messages: await files.forModel(toPrompt(request.messages)) };
}

/** No provider gets an empty message, a request without its response, or a prompt that ends with the model's message. */
function toPrompt(messages: Message[]): Message[] {
  const prompt: Message[] = [];
  const endsWithModel = () => prompt.at(-1)?.role === 'model' && !prompt.at(-1)?.metadata?.agentPreamble;
  for (const message of withProviderRefs(messages).map(withSendableParts)) {
    const last = prompt.at(-1);
    const isSent = message.content.some(saysSomething);
    if (isSent && readStamp(message).answerId !== undefined && prompt.every(({ role }) => role === 'system')) {
      prompt.push(BEGIN, message);
    } else if (isSent && message.role === 'model' && last?.role === 'model') {
      // Gemini wants a user's turn between two of the model's.
      prompt[prompt.length - 1] = { ...message, content: [...last.content, ...message.content] };
    } else if (isSent) {
      prompt.push(message);
    }
    if (endsWithModel() && readStamp(message).wasAskedToGoOn) {
      prompt.push(GO_ON);
    }
  }
  return endsWithModel() ? [...prompt, GO_ON] : prompt;
}

/** For a sub-agent or a script, whose prompt is its own affair, but for the parts that would break a plugin. */
export function callModelOutsideTurn(
  request: ModelRequest,
  context: HookContext,
  next: CallModel,
): Promise<ModelResponse> {
  return callModelCompleting({ ...request, messages: request.messages.map(withSendableParts) }, context, next);
}

function withSendableParts(message: Message): Message {
  return message.content.every(isSendable) ? message : { ...message, content: toSendableParts(message.content) };
}

/** Gemini's plugin throws on a call without input and on a result without output, and Anthropic refuses blank text. */
function isSendable(part: Part): boolean {
  const { toolRequest, toolResponse } = part;
  if (toolRequest) {
    return toolRequest.input !== undefined && toolRequest.input !== null;
  }
  if (toolResponse) {
    return toolResponse.output !== undefined && (toolResponse.content ?? []).every(isSendable);
  }
  return isAcceptedBack(part) && (Boolean(signatureOf(part)) || (part.text ?? part.reasoning)?.trim() !== '');
}

function toSendableParts(parts: Part[]): Part[] {
  const sendable: Part[] = [];
  for (const part of parts) {
    const { text, toolRequest, toolResponse } = part;
    const last = sendable.at(-1);
    if (isSendable(part)) {
      sendable.push(part);
    } else if (toolRequest) {
      sendable.push({ ...part, toolRequest: { ...toolRequest, input: {} } });
    } else if (toolResponse) {
      const { output = null, content } = toolResponse;
      sendable.push({
        ...part,
        toolResponse: { ...toolResponse, output, content: content && toSendableParts(content) },
      });
    } else if (text && last?.text) {
      // White space between two texts keeps their words apart.
      sendable[sendable.length - 1] = { ...last, text: last.text + text };
    }
  }
  return sendable;
}
