import { deferred } from '../../../util/waiting';
import type { Feed } from '../stream/feed';

/**
 * A feed as Genkit's frames. A heartbeat is a space inside the next frame, whose `data: ` is always sent ahead:
 * Genkit's client breaks on an SSE comment, and an empty chunk would count when a replay is skipped.
 */
export function streamBody(feed: Feed, heartbeatMs: number, onLeave: () => void): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  let position = 0;
  let stopWaiting: (() => void) | undefined;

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
    start: (controller) => controller.enqueue(encoder.encode('data: ')),
    async pull(controller) {
      if (position === feed.chunks.length && !feed.result) {
        await untilChangeOrHeartbeat();
      }
      const frames = feed.chunks.slice(position).map((chunk) => `{"message":${chunk}}\n\ndata: `);
      position = feed.chunks.length;
      const { result } = feed;
      if (result) {
        frames.push(`${JSON.stringify({ result })}\n\n`);
      }
      controller.enqueue(encoder.encode(frames.join('') || ' '));
      if (result) {
        controller.close();
      }
    },
    cancel() {
      stopWaiting?.();
      onLeave();
    },
  });
}
