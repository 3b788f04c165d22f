import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';

/** Serves `handler` on a free port until the test ends. */
export async function serve(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  const close = () => void server.close().closeAllConnections();
  onTestFinished(close);
  await once(server, 'listening');
  const origin = `http://127.0.0.1:${server.address().port}`;
  return { origin, url: `${origin}/agent`, close, drop: () => server.closeAllConnections() };
}

/** A server that writes the given pieces, one network write each, whatever it is asked. */
export async function serveBytes(pieces, { status = 200, headers = {}, staysOpen = false } = {}) {
  const seen = { requests: 0, closed: 0 };
  const server = await serve(async (_request, response) => {
    seen.requests++;
    response.on('close', () => seen.closed++);
    response.writeHead(status, headers).flushHeaders();
    for (const piece of [pieces].flat()) {
      response.write(piece);
      await sleep(1);
    }
    if (!staysOpen) {
      response.end();
    }
  });
  return { ...server, seen };
}

/** A `fetch` whose body comes in exactly these reads. */
export const fetchOf = (reads) => async () => new Response(ReadableStream.from(reads.map((read) => Buffer.from(read))));

export const data = (envelope) => `data: ${JSON.stringify(envelope)}\n\n`;
export const modelFrame = (...content) => data({ message: { modelChunk: { role: 'model', content } } });
export const toolFrame = (...content) => data({ message: { modelChunk: { role: 'tool', content } } });
export const textFrame = (text) => modelFrame({ text });
export const patchFrame = (...customPatch) => data({ message: { customPatch } });
export const resultFrame = (result = {}) => data({ result: { finishReason: 'stop', ...result } });
