// The two responses that stream: a turn, and a watch.

import { ignore, sleep, unlessAborted } from '../util/waiting';
import type { Feed } from './engine/feed';
import { isRunning, revisionOf } from './engine/heads';
import { watchLatest } from './engine/revisions';
import type { Chat } from './engine/stored-chat';
import { shuttingDown } from './errors';
import type { Head } from './store';

/** A reader that has stalled holds this much, however long the answer is. */
const MAX_PIECE_BYTES = 64 << 10;
const MAX_BYTES_PER_UNIT = 3;
/** The client then asks again, and so passes `authenticate` again. Cloud Run cuts a request off after five minutes. */
const MAX_OPEN_MS = 4 * 60_000;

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

/** The body of a standing request: an event with each new revision, one with the chat's entry after a change, and a comment at each heartbeat. */
export async function watchBody(
  chat: Chat,
  heartbeatMs: number,
  drainSignal: AbortSignal,
  ending: AbortController,
): Promise<ReadableStream<Uint8Array>> {
  if (drainSignal.aborted) {
    throw shuttingDown();
  }
  const heads = watchLatest(chat, heartbeatMs, ending.signal);
  // Ahead of the headers, so that a refusal has its status.
  const { value: first } = await heads.next();

  /** A page does not load while it streams a turn, so it would miss a new chat's entry, or a change of it. */
  async function toNews(latest: Head | undefined): Promise<string> {
    const mayBeMissed = latest && isRunning(latest) && (latest.record?.changeId || !latest.parentId);
    const info = mayBeMissed && (await chat.readEntry(latest));
    return (info ? `event: info\n${toEvent(info)}` : '') + toEvent(revisionOf(latest));
  }

  async function tell(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const write = (text: string) => ending.signal.aborted || controller.enqueue(new TextEncoder().encode(text));
    const heartbeats = setInterval(() => write(':\n\n'), heartbeatMs);
    void unlessAborted(sleep(MAX_OPEN_MS, ending.signal), drainSignal).then(() => ending.abort());
    try {
      write(await toNews(first));
      for await (const latest of heads) {
        write(await toNews(latest));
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

function toEvent(data: unknown): string {
  return `data: ${JSON.stringify(data)}\n\n`;
}

/** A response before the headers that they all have. A host may not see a header that is set on a finished `Response`. */
export interface Reply {
  body: BodyInit | null;
  status?: number;
  headers?: Record<string, string>;
}
