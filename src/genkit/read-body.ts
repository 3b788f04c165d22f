import { isRecord } from '../util/json';
import { ignore } from '../util/waiting';
import { connectionLost, httpError, reportedError, unexpectedBody } from './errors';
import type { FrameParser, LastFrame } from './frames';
import { parseWireJson } from './wire-json';

const DRAIN_PATIENCE_MS = 1500;
const MAX_DRAINED_LENGTH = 1 << 20;

type Reader = ReadableStreamDefaultReader<Uint8Array>;

/** Feeds a response to the parser up to its ending. Whatever happens, the connection is released. */
export async function readFrames(
  response: Response,
  parser: FrameParser,
  { signal, onRead }: { signal: AbortSignal; onRead(): void },
): Promise<LastFrame> {
  const reader = openReader(response);
  const decoder = new TextDecoder();
  // An injected `fetch` may not watch the signal.
  const onAbort = () => hangUp(reader);
  signal.addEventListener('abort', onAbort);
  try {
    while (!parser.ending && !signal.aborted) {
      const { value } = await reader.read().catch(throwConnectionLost);
      if (!value) {
        parser.end();
        break;
      }
      onRead();
      parser.feed(decoder.decode(value, { stream: true }));
    }
    if (!parser.ending) {
      throw connectionLost();
    }
    // Next.js still has a trailer to write, and a body that is read to its end leaves the connection reusable.
    void drain(reader);
    return parser.ending;
  } catch (error) {
    hangUp(reader);
    throw error;
  } finally {
    signal.removeEventListener('abort', onAbort);
  }
}

/** The text of an error's body, or its start if it is endless. Never rejects. */
export async function readErrorText(response: Response): Promise<string> {
  return (await drain(openReader(response))).trim();
}

/** React Native's own `fetch` has no `body`. It gives the whole response at once. */
function openReader(response: Response): Reader {
  async function start(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    controller.enqueue(new TextEncoder().encode(await response.text()));
    controller.close();
  }
  return (response.body ?? new ReadableStream({ start })).getReader();
}

async function drain(reader: Reader): Promise<string> {
  const timer = setTimeout(hangUp, DRAIN_PATIENCE_MS, reader);
  const decoder = new TextDecoder();
  let text = '';
  while (text.length < MAX_DRAINED_LENGTH) {
    const read = await reader.read().catch(ignore);
    if (!read?.value) {
      break;
    }
    text += decoder.decode(read.value, { stream: true });
  }
  clearTimeout(timer);
  hangUp(reader);
  return text;
}

function hangUp(reader: Reader): void {
  // Cancelling rejects only when the connection is already broken.
  reader.cancel().catch(ignore);
}

function throwConnectionLost(cause: unknown): never {
  throw connectionLost(cause);
}

/** The `result` in the answer of a route that does not stream. */
export async function readResult(response: Response, hintIfMissing: string): Promise<unknown> {
  if (!response.ok) {
    throw httpError(response, await readErrorText(response), hintIfMissing);
  }
  const body = await response.text().catch(throwConnectionLost);
  const reply = parseWireJson(body);
  if (!isRecord(reply)) {
    throw unexpectedBody(body);
  }
  if (reply.error) {
    throw reportedError(reply);
  }
  return reply.result;
}
