import { deferred } from '../../../util/waiting';
import type { Feed } from '../engine/stream/feed';

/** A reader that has stalled holds this much, however long the answer is. */
const MAX_PIECE_BYTES = 64 << 10;
const MAX_BYTES_PER_UNIT = 3;

/**
 * A feed as Genkit's frames. A heartbeat is a space inside the next frame, whose `data: ` is always sent ahead:
 * Genkit's client breaks on an SSE comment, and an empty chunk would count when a replay is skipped.
 */
export function streamBody(feed: Feed, heartbeatMs: number, left: AbortController): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  /** The frame after the last chunk is the result's. */
  let nextFrame = 0;
  /** Slices of the feed's own text, not copies. */
  let unsent = ['data: '];
  let stopWaiting: (() => void) | undefined;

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

  async function untilChangeOrHeartbeat(): Promise<void> {
    const woken = deferred();
    const timer = setTimeout(woken.resolve, heartbeatMs);
    const unsubscribe = feed.onChange(woken.resolve);
    stopWaiting = () => {
      clearTimeout(timer);
      unsubscribe();
    };
    await woken.promise;
    stopWaiting();
  }

  return new ReadableStream({
    async pull(controller) {
      if (unsent.length === 0 && nextFrame === feed.chunks.length && !feed.result) {
        await untilChangeOrHeartbeat();
      }
      if (unsent.length === 0) {
        takeFrames();
      }
      controller.enqueue(unsent.length > 0 ? takePiece() : encoder.encode(' '));
      if (unsent.length === 0 && nextFrame > feed.chunks.length) {
        controller.close();
        left.abort();
      }
    },
    cancel() {
      stopWaiting?.();
      left.abort();
    },
  });
}
