import { vi } from 'vitest';

/** What makes a response that of a route with a stream manager. */
export const replayable = { headers: { 'x-genkit-stream-id': 's' } };

/** A response that begins with `text` and stays open. It knows nothing of the request's signal. */
export function openResponse(text, init?) {
  const body = { isCancelled: false };
  const stream = new ReadableStream({
    start(controller) {
      body.write = (more) => controller.enqueue(Buffer.from(more));
      body.end = () => controller.close();
      body.write(text);
    },
    cancel() {
      body.isCancelled = true;
    },
  });
  return Object.assign(body, { response: new Response(stream, init) });
}

export const useFakeClock = () => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });

/** Moves the fake clock, once what is under way has set its timers. */
export async function pass(ms) {
  await vi.advanceTimersByTimeAsync(0);
  await vi.advanceTimersByTimeAsync(ms);
}
