// The calls to the SDK that send something from the outbox.

import type { ChatRequestOptions, FileUIPart, UIMessage } from 'ai';
import { isKeptAnswer } from '../../history/ui-messages';
import { isToolPart } from '../../history/ui-parts';
import type { NewMessage } from '../options';
import { unsentIn } from '../state/outbox';
import type { Context } from './context';

/** Sends what the screen asks for, with no new message, through the call of the SDK that aims at the right one. */
export function sendAgain(context: Context, options: ChatRequestOptions | undefined): Promise<void> {
  const { chat, state } = context;
  const last = chat.lastMessage;
  const isRedoLost = unsentIn(state.outbox).some(({ kind, id }) => kind === 'redo' && id === last?.id);
  const isDropped = last?.role === 'assistant' && !isKeptAnswer(last);
  if (isRedoLost || isDropped) {
    return chat.regenerate(options);
  }
  if (!mayMisaim(chat.messages)) {
    return chat.sendMessage(undefined, options);
  }

  // An empty message resumes too. It leaves the screen as soon as the transport has it.
  const empty: UIMessage = { id: chat.generateId(), role: 'user', parts: [] };
  const sending = chat.sendMessage(empty, options);
  chat.messages = chat.messages.filter(({ id }) => id !== empty.id);
  // The answer is written anew, which loses some details of its cards.
  context.dispatch({ type: 'may-have-changed' });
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

/** The message with its files as parts. A `FileList` cannot be stored, and empties when its input is reset. */
export async function withFilesRead(message: NewMessage): Promise<NewMessage> {
  const { files } = message;
  return !files || Array.isArray(files)
    ? message
    : ({ ...message, files: await Promise.all(Array.from(files, toPart)) } as NewMessage);
}

function toPart(file: File): Promise<FileUIPart> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ type: 'file', mediaType: file.type, filename: file.name, url: String(reader.result) });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** The SDK keeps a message's id only if it is given as parts. */
export function toUIMessage(message: NewMessage, id: string): UIMessage {
  if (message.parts) {
    return { id, role: message.role ?? 'user', metadata: message.metadata, parts: message.parts };
  }
  const files = Array.isArray(message.files) ? message.files : [];
  const text = 'text' in message && message.text !== undefined ? [{ type: 'text' as const, text: message.text }] : [];
  return { id, role: 'user', metadata: message.metadata, parts: [...files, ...text] };
}
