import type { AbstractChat, ChatRequestOptions, UIMessage } from 'ai';
import { isKeptAnswer } from '../history/ui-messages';
import { isToolPart } from '../history/ui-parts';
import type { NewMessage } from './message-queue';

export interface SendAgainOptions {
  request: ChatRequestOptions | undefined;
  /** The question of a regenerate or an edit that the server has not confirmed. */
  undeliveredRedo: string | undefined;
  /** The answer is about to be written anew, which loses some details of its cards. */
  onRewrite(): void;
}

/** Sends what the screen asks for, with no new message, through the call of the SDK that aims at the right one. */
export function sendAgain<UI_MESSAGE extends UIMessage>(
  chat: AbstractChat<UI_MESSAGE>,
  { request, undeliveredRedo, onRewrite }: SendAgainOptions,
): Promise<void> {
  const last = chat.lastMessage;
  const isRedoLost = last?.role === 'user' && last.id === undeliveredRedo;
  const isDropped = last?.role === 'assistant' && !isKeptAnswer(last);
  if (isRedoLost || isDropped) {
    return chat.regenerate(request);
  }
  if (!mayMisaim(chat.messages)) {
    return chat.sendMessage(undefined, request);
  }

  // An empty message resumes too. It leaves the screen as soon as the transport has it.
  const empty = { id: chat.generateId(), role: 'user', parts: [] };
  // It fits every message type, which TypeScript cannot see through the type parameter.
  const sending = chat.sendMessage(empty as unknown as NewMessage<UI_MESSAGE>, request);
  chat.messages = chat.messages.filter(({ id }) => id !== empty.id);
  onRewrite();
  return sending;
}

/** The SDK aims `sendMessage()` at an earlier message whose approval it does not know to have been sent. */
function mayMisaim(messages: UIMessage[]): boolean {
  const approvalsIn = ({ parts }: UIMessage) =>
    parts.filter(isToolPart).filter(({ approval }) => approval?.approved !== undefined);
  const last = messages.at(-1);
  const aimsAtLast = last && approvalsIn(last).some(({ state }) => state === 'approval-responded');
  return !aimsAtLast && messages.slice(0, -1).some((message) => approvalsIn(message).length > 0);
}
