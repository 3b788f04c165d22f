// A file is a user's content on the app's own origin, so nothing in it may run.
import type { FileStore, StoredFile } from '../../../formats/file-store';
import type { Chat } from '../engine/chat';
import { publicError } from '../errors';

const SHOWN_TYPES =
  /^(image\/(png|apng|jpeg|gif|webp|avif|bmp|heic|heif|tiff)|(audio|video)\/[\w.-]+|application\/pdf)$/;
const MAX_NAME_LENGTH = 200;

export async function serveFile(
  request: Request,
  chat: Chat,
  fileId: string,
  store: FileStore | undefined,
): Promise<Response> {
  // The browser asks again each time, so a delete or a loss of access holds at once.
  const headers = new Headers({ etag: `"${fileId}"`, 'cache-control': 'private, no-cache' });
  const exists = store && (await chat.peek());
  if (exists && request.headers.get('if-none-match') === headers.get('etag')) {
    return new Response(null, { status: 304, headers });
  }
  const file = exists && (await store.get(chat.chatId, fileId));
  if (!file) {
    throw publicError('NOT_FOUND', 'There is no such file.');
  }

  const type = /^[\w.+-]+\/[\w.+-]+(?=;|$)/.exec(file.mediaType)?.[0].toLowerCase() ?? 'application/octet-stream';
  headers.set('content-type', type);
  headers.set('content-disposition', (SHOWN_TYPES.test(type) ? 'inline' : 'attachment') + toNameParameter(file));
  headers.set('content-security-policy', "sandbox; default-src 'none'; img-src 'self'; media-src 'self'");
  headers.set('accept-ranges', 'bytes');

  const { length } = file.bytes;
  const range = parseRange(request, length);
  if (range) {
    headers.set('content-range', `bytes ${range.start}-${range.end - 1}/${length}`);
  }
  const bytes = new Uint8Array(file.bytes.subarray(range?.start, range?.end));
  headers.set('content-length', String(bytes.length));
  return new Response(request.method === 'HEAD' ? null : bytes, { status: range ? 206 : 200, headers });
}

function toNameParameter({ filename = '' }: StoredFile): string {
  const name = [...filename.slice(0, 2 * MAX_NAME_LENGTH).replace(/[\p{Cc}\p{Cs}]/gu, ' ')]
    .slice(0, MAX_NAME_LENGTH)
    .join('');
  const encoded = encodeURIComponent(name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  return encoded && `; filename*=UTF-8''${encoded}`;
}

/** Safari plays audio and video only from a server that gives ranges. Any other kind of range gets the whole file. */
function parseRange({ headers }: Request, length: number): { start: number; end: number } | undefined {
  const [, first, last] = /^bytes=(\d+)-(\d*)$/.exec(headers.get('range') ?? '') ?? [];
  const [start, end] = [Number(first), Math.min(last ? Number(last) + 1 : length, length)];
  return start < end ? { start, end } : undefined;
}
