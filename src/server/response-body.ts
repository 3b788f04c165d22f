// The three responses that are no plain JSON: a turn's stream, a watch and a file.

import type { FileStore, StoredFile } from '../formats/files';
import { ignore, sleep, unlessAborted } from '../util/waiting';
import type { Feed } from './engine/feed';
import { watchRevisions } from './engine/revisions';
import type { Chat } from './engine/stored-chat';
import { publicError, shuttingDown } from './errors';

/** A reader that has stalled holds this much, however long the answer is. */
const MAX_PIECE_BYTES = 64 << 10;
const MAX_BYTES_PER_UNIT = 3;
/** The client then asks again, and so passes `authenticate` again. Cloud Run cuts a request off after five minutes. */
const MAX_OPEN_MS = 4 * 60_000;
const MAX_NAME_LENGTH = 200;

/**
 * A feed as Genkit's frames. A heartbeat is a space inside the next frame, whose `data: ` is always sent ahead:
 * Genkit's client breaks on an SSE comment, and an empty chunk would count when a replay is skipped.
 * It aborts `left` when it ends. If someone else does, it ends in place of its next frame or heartbeat.
 */
export function streamBody(feed: Feed, heartbeatMs: number, left: AbortController): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  /** The frame after the last chunk is the result's. */
  let nextFrame = 0;
  /** Slices of the feed's own text, not copies. */
  let unsent = ['data: '];
  /** Set while the reader waits for the feed. */
  let stopWaiting: (() => void) | undefined;
  let heartbeat: ReturnType<typeof setTimeout> | undefined;

  function takeFrames(): void {
    for (let length = 0; nextFrame < feed.chunks.length && length < MAX_PIECE_BYTES; ) {
      const chunk = feed.chunks[nextFrame++] ?? '';
      unsent.push('{"message":', chunk, '}\n\ndata: ');
      length += chunk.length;
    }
    if (feed.result && nextFrame === feed.chunks.length) {
      nextFrame++;
      unsent.push('{"result":', feed.result, '}\n\n');
    }
  }

  function takePiece(): Uint8Array {
    const length = unsent.reduce((sum, text) => sum + text.length, 0);
    const piece = new Uint8Array(Math.min(length * MAX_BYTES_PER_UNIT, MAX_PIECE_BYTES));
    let size = 0;
    for (const [index, text] of unsent.entries()) {
      const { read, written } = encoder.encodeInto(text, piece.subarray(size));
      size += written;
      if (read < text.length) {
        unsent = [text.slice(read), ...unsent.slice(index + 1)];
        return piece.subarray(0, size);
      }
    }
    unsent = [];
    return piece.subarray(0, size);
  }

  // With callbacks, since it runs for each token, and Genkit's async hooks make every promise costly.
  function pull(controller: ReadableStreamDefaultController<Uint8Array>): void {
    stopWaiting?.();
    stopWaiting = undefined;
    if (unsent.length === 0) {
      takeFrames();
    }
    if (unsent.length > 0 && !left.signal.aborted) {
      controller.enqueue(takePiece());
    } else if (feed.result || left.signal.aborted) {
      controller.close();
      end();
    } else {
      stopWaiting = feed.onChange(() => pull(controller));
      heartbeat ??= setTimeout(beat, heartbeatMs, controller);
    }
  }

  function beat(controller: ReadableStreamDefaultController<Uint8Array>): void {
    heartbeat = undefined;
    if (stopWaiting) {
      unsent.push(' ');
      pull(controller);
    }
  }

  function end(): void {
    stopWaiting?.();
    clearTimeout(heartbeat);
    left.abort();
  }

  return new ReadableStream({ pull, cancel: end });
}

/** The body of a standing request: an event with each new revision, and a comment at each heartbeat. */
export async function watchBody(
  chat: Chat,
  heartbeatMs: number,
  drainSignal: AbortSignal,
  ending: AbortController,
): Promise<ReadableStream<Uint8Array>> {
  if (drainSignal.aborted) {
    throw shuttingDown();
  }
  const revisions = watchRevisions(chat, heartbeatMs, ending.signal);
  // Ahead of the headers, so that a refusal has its status.
  const { value: first } = await revisions.next();

  async function tell(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const write = (text: string) => ending.signal.aborted || controller.enqueue(new TextEncoder().encode(text));
    const heartbeats = setInterval(() => write(':\n\n'), heartbeatMs);
    void unlessAborted(sleep(MAX_OPEN_MS, ending.signal), drainSignal).then(() => ending.abort());
    try {
      write(toEvent(first));
      for await (const revision of revisions) {
        write(toEvent(revision));
      }
    } finally {
      clearInterval(heartbeats);
      ending.abort();
      controller.close();
    }
  }

  return new ReadableStream({
    // Whatever ended the watch, the client's next request meets it again, with its status.
    start: (controller) => void tell(controller).catch(ignore),
    cancel: () => ending.abort(),
  });
}

function toEvent(revision: string): string {
  return `data: ${JSON.stringify(revision)}\n\n`;
}

const SHOWN_TYPES =
  /^(image\/(png|apng|jpeg|gif|webp|avif|bmp|heic|heif|tiff)|(audio|video)\/[\w.-]+|application\/pdf)$/;

/** A file is a user's content on the app's own origin, so nothing in it may run. */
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
  const file = exists && (await store.get(chat.chatId, fileId));
  if (!file) {
    throw publicError('NOT_FOUND', 'There is no such file.');
  }

  const type = /^[\w.+-]+\/[\w.+-]+(?=;|$)/.exec(file.mediaType)?.[0].toLowerCase() ?? 'application/octet-stream';
  const { length } = file.bytes;
  const range = parseRange(request, length);
  const bytes = new Uint8Array(file.bytes.subarray(range?.start, range?.end));
  const headers = {
    ...caching,
    'content-type': type,
    'content-disposition': (SHOWN_TYPES.test(type) ? 'inline' : 'attachment') + toNameParameter(file),
    'content-security-policy': "sandbox; default-src 'none'; img-src 'self'; media-src 'self'",
    'content-length': String(bytes.length),
    'accept-ranges': 'bytes',
    ...(range && { 'content-range': `bytes ${range.start}-${range.end - 1}/${length}` }),
  };
  return { body: request.method === 'HEAD' ? null : bytes, status: range ? 206 : 200, headers };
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

/** A response before the headers that they all have. A host may not see a header that is set on a finished `Response`. */
export interface Reply {
  body: BodyInit | null;
  status?: number;
  headers?: Record<string, string>;
}
