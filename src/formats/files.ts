import type { UIMessage } from 'ai';
import { routeUnder } from '../genkit/post';
import { parseStreamId, toHex } from './ids';

const SCHEME = 'genkit-file:';

/** A file of a chat. */
export interface StoredFile {
  bytes: Uint8Array;
  /** As its sender gave it, so it may be any text. */
  mediaType: string;
  /** The name that it was first sent under, if it had one. */
  filename?: string | undefined;
}

/**
 * Where the chat server keeps files. It has checked who may use a chat before it calls any of these. `fileId` follows
 * from the content, and holds only letters, digits, `-` and `_`. `chatId` may be any text.
 */
export interface FileStore {
  /** Stores a file. It may be given the same one again. */
  put(chatId: string, fileId: string, file: StoredFile): Promise<void>;
  /** Gives `undefined` if there is no such file. */
  get(chatId: string, fileId: string): Promise<StoredFile | undefined>;
  /** Removes all the files of a chat. */
  deleteAll(chatId: string): Promise<void>;
}

/** What a message holds in place of a stored file. It names no route, since server code has none to name. */
export function referenceTo(chatId: string, fileId: string): string {
  return `${SCHEME}${toHex(chatId)}.${fileId}`;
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
