// What a message holds in place of a stored file. It names no route, since server code has none to name.
import type { UIMessage } from 'ai';
import { routeUnder } from '../genkit/post';
import { parseStreamId, toStreamId } from './stream-id';

const SCHEME = 'genkit-file:';

export function referenceTo(chatId: string, fileId: string): string {
  return SCHEME + toStreamId(chatId, fileId);
}

export function isReference(url: string): boolean {
  return url.startsWith(SCHEME);
}

/** The file that a reference names, or the URL that was made of one. */
export function fileNamedBy(url: string): { chatId: string; fileId: string } | undefined {
  const name = isReference(url) ? url.slice(SCHEME.length) : /\/files\/([^/?#]+)(?:[?#]|$)/.exec(url)?.[1];
  const { sessionId, key } = parseStreamId(name ?? '') ?? {};
  return sessionId && key ? { chatId: sessionId, fileId: key } : undefined;
}

/** Gives a file part, or a chunk for one, the URL under which the chat's route serves it. */
export function withFileUrl<Part extends { type: string; url?: string }>(part: Part, route: string): Part {
  const { type, url } = part;
  return type === 'file' && url && isReference(url)
    ? { ...part, url: routeUnder(route, `files/${encodeURIComponent(url.slice(SCHEME.length))}`) }
    : part;
}

function withFileUrls<Message extends UIMessage>(message: Message, route: string): Message {
  const parts = message.parts.map((part) => withFileUrl(part, route));
  return parts.some((part, index) => part !== message.parts[index]) ? { ...message, parts } : message;
}

export function withAllFileUrls<Chat extends { messages?: UIMessage[]; draft?: UIMessage }>(
  chat: Chat,
  route: string,
): Chat {
  const { messages, draft } = chat;
  return {
    ...chat,
    ...(messages && { messages: messages.map((message) => withFileUrls(message, route)) }),
    ...(draft && { draft: withFileUrls(draft, route) }),
  };
}
