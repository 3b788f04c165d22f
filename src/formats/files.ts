import type { UIMessage } from 'ai';
import { routeUnder } from '../genkit/post';
import { parseStreamId, toHex } from './ids';

const SCHEME = 'genkit-file:';
const SAFE_TO_SHOW = /^(image\/(a?png|jpe?g|gif|webp|avif|bmp|hei[cf]|tiff)|(audio|video)\/[\w.-]+|application\/pdf)$/;

/** A file of a chat. */
export interface StoredFile {
  bytes: Uint8Array;
  /** As its sender gave it, so it may be any text. */
  mediaType: string;
  /** The name that it was sent under, if it had one. */
  filename?: string | undefined;
}

/** Some of a file's bytes, and how many it has in all. */
export interface FileRange extends StoredFile {
  size: number;
}

/**
 * Where the chat server keeps files. It has checked who may use a chat before it calls any of these. `fileId` follows
 * from the content and the name, and holds only letters, digits, `-` and `_`. `chatId` may be any text.
 */
export interface FileStore {
  /** Stores a file. It may be given the same one again. */
  put(chatId: string, fileId: string, file: StoredFile): Promise<void>;
  /** Gives `undefined` if there is no such file. */
  get(chatId: string, fileId: string): Promise<StoredFile | undefined>;
  /** The bytes from `start` up to `end`, which may be none. Without this, each range of a film reads all of it. */
  getRange?(chatId: string, fileId: string, start: number, end: number): Promise<FileRange | undefined>;
  /** Removes all the files of a chat. */
  deleteAll(chatId: string): Promise<void>;
}

/**
 * The key under which `postgresStore`'s files offer a variant for a chat server. It is given that server's catalog, and so
 * knows whether the chats are its own. A registered symbol fits both module formats.
 */
export const FOR_CHATS_OF = /* @__PURE__ */ Symbol.for('genkit-chat-transport.filesForChatsOf');

/** Whether a browser shows this type without running anything in it. */
export function isSafeToShow(mediaType: string): boolean {
  return SAFE_TO_SHOW.test(mediaType);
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
