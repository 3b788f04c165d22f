import { ignore, sleep, unlessAborted } from '../../../util/waiting';
import type { Chat } from '../engine/chat';
import { watchRevisions } from '../engine/view/revisions';
import { shuttingDown } from '../errors';

/** The client then asks again, and so passes `authenticate` again. */
const MAX_OPEN_MS = 5 * 60_000;

/** The body of a standing request: an event with each new revision, and a comment at each heartbeat. */
export async function watchBody(
  chat: Chat,
  heartbeatMs: number,
  drainSignal: AbortSignal,
): Promise<ReadableStream<Uint8Array>> {
  if (drainSignal.aborted) {
    throw shuttingDown();
  }
  const ending = new AbortController();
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
