import { ignore } from '../../../util/waiting';
import { revisionsOf } from '../engine/view/revisions';
import type { Call } from './actions';
import { validate } from './read-body';
import { ChatIdSchema } from './schemas';

/** The client then asks again, and so passes `authenticate` again. */
const MAX_OPEN_MS = 5 * 60_000;

/** The body of a standing request: an event with each new revision, and a comment at each heartbeat. */
export async function watchBody(
  { engine, caller, body }: Call,
  heartbeatMs: number,
): Promise<ReadableStream<Uint8Array>> {
  const chat = engine.chat(validate(ChatIdSchema, body).data.sessionId, caller);
  const ending = new AbortController();
  const revisions = revisionsOf(chat, heartbeatMs, ending.signal);
  // Ahead of the headers, so that a refusal has its status.
  const { value: first } = await revisions.next();

  async function tell(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const write = (text: string) => ending.signal.aborted || controller.enqueue(new TextEncoder().encode(text));
    const heartbeats = setInterval(() => write(':\n\n'), heartbeatMs);
    const timeLimit = setTimeout(() => ending.abort(), MAX_OPEN_MS);
    try {
      write(eventOf(first));
      for await (const revision of revisions) {
        write(eventOf(revision));
      }
    } finally {
      clearInterval(heartbeats);
      clearTimeout(timeLimit);
      controller.close();
    }
  }

  return new ReadableStream({
    // Whatever ended the watch, the client's next request meets it again, with its status.
    start: (controller) => void tell(controller).catch(ignore),
    cancel: () => ending.abort(),
  });
}

function eventOf(revision: string): string {
  return `data: ${JSON.stringify(revision)}\n\n`;
}
