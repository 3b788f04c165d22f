// A file is a user's content on the app's own origin, so nothing in it may run.

import { create as toDisposition } from 'content-disposition';
import parseRanges from 'range-parser';
import { type FileRange, type FileStore, isSafeToShow } from '../formats/files';
import type { Chat } from './engine/stored-chat';
import { publicError } from './errors';
import type { Reply } from './response-body';

const MAX_NAME_LENGTH = 200;

export async function serveFile(
  request: Request,
  chat: Chat,
  fileId: string,
  store: FileStore | undefined,
): Promise<Reply> {
  // The browser asks again each time, so a delete or a loss of access holds at once.
  const caching = { etag: `"${fileId}"`, 'cache-control': 'private, no-cache' };
  const exists = store && (await chat.peek());
  if (exists && request.headers.get('if-none-match') === caching.etag) {
    return { body: null, status: 304, headers: caching };
  }
  const read = exists ? toReader(store, chat.chatId, fileId) : async () => undefined;
  const rangeHeader = request.headers.get('range');
  const isHead = request.method === 'HEAD';
  const file = (await read(0, isHead || rangeHeader ? 0 : Infinity)) ?? noSuchFile();

  // Safari plays audio and video only from a server that gives ranges. Several ranges get the whole file.
  const ranges = parseRanges(file.size, rangeHeader ?? '');
  if (ranges === -1) {
    return { body: null, status: 416, headers: { 'content-range': `bytes */${file.size}` } };
  }
  const [range] = ranges !== -2 && ranges.type === 'bytes' && ranges.length === 1 ? ranges : [];
  const [start, end] = range ? [range.start, range.end + 1] : [0, file.size];
  const { bytes } = rangeHeader && !isHead ? ((await read(start, end)) ?? noSuchFile()) : file;

  const type = /^[\w.+-]+\/[\w.+-]+(?=;|$)/.exec(file.mediaType)?.[0].toLowerCase() ?? 'application/octet-stream';
  // Without its origin, a browser's own player may not load the file that it was opened for.
  const sandbox = /^(audio|video)\//.test(type) && isSafeToShow(type) ? 'sandbox allow-same-origin' : 'sandbox';
  const headers = {
    ...caching,
    'content-type': type,
    'content-disposition': toDisposition(toShortName(file), { type: isSafeToShow(type) ? 'inline' : 'attachment' }),
    'content-security-policy': `${sandbox}; default-src 'none'; img-src 'self'; media-src 'self'`,
    'content-length': String(end - start),
    'accept-ranges': 'bytes',
    ...(range && { 'content-range': `bytes ${start}-${end - 1}/${file.size}` }),
  };
  return { body: isHead ? null : new Uint8Array(bytes), status: range ? 206 : 200, headers };
}

/** A store without ranges is asked once, for the whole file. */
function toReader(store: FileStore, chatId: string, fileId: string) {
  let whole: ReturnType<FileStore['get']> | undefined;
  return async (start: number, end: number): Promise<FileRange | undefined> => {
    if (store.getRange && end !== Infinity) {
      return store.getRange(chatId, fileId, start, end);
    }
    whole ??= store.get(chatId, fileId);
    const file = await whole;
    return file && { ...file, size: file.bytes.length, bytes: file.bytes.subarray(start, end) };
  };
}

function toShortName({ filename = '' }: FileRange): string | undefined {
  const characters = [...filename.slice(0, 2 * MAX_NAME_LENGTH).replace(/[\p{Cc}\p{Cs}]/gu, ' ')];
  return characters.slice(0, MAX_NAME_LENGTH).join('') || undefined;
}

function noSuchFile(): never {
  throw publicError('NOT_FOUND', 'There is no such file.');
}
