import { drain, hangUp } from './drain';
import { connectionLost } from './errors';
import type { Ending, FrameParser } from './frame-parser';

/** Feeds a response to the parser up to its ending. Whatever happens, the connection is released. */
export async function readBody(response: Response, parse: FrameParser, signal: AbortSignal): Promise<Ending> {
  const reader = response.body?.getReader() ?? connectionLost();
  const decoder = new TextDecoder();
  // An injected `fetch` may not watch the signal. A turn does one thing at a time, so `onabort` is free.
  signal.onabort = () => hangUp(reader);
  try {
    for (;;) {
      signal.throwIfAborted();
      const { value } = await reader.read().catch(connectionLost);
      if (!value) return parse() ?? connectionLost();
      const ending = parse(decoder.decode(value, { stream: true }));
      if (ending) {
        // Next.js still has a trailer to write, and a body read to its end leaves the connection reusable.
        void drain(reader);
        return ending;
      }
    }
  } catch (error) {
    hangUp(reader);
    throw error;
  }
}
