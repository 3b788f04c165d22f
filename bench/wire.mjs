// Responses served from memory, so that only the clients are measured.

export const URL = 'http://localhost/agent';
export const repeat = (count, make) => Array.from({ length: count }, (_, index) => make(index));

const event = (value) => `data: ${JSON.stringify(value)}\n\n`;
export const agentChunk = (message) => event({ message });
export const agentPart = (part) => agentChunk({ modelChunk: { role: 'model', index: 0, content: [part] } });
export const agentResult = (result) => event({ result: { finishReason: 'stop', ...result } });

export const TOKEN = 'token ';
export const agentTokens = (count) => [...repeat(count, () => agentPart({ text: TOKEN })), agentResult()];
export const sdkTokens = (count) => [
  event({ type: 'start' }),
  event({ type: 'text-start', id: '0' }),
  ...repeat(count, () => event({ type: 'text-delta', id: '0', delta: TOKEN })),
  event({ type: 'text-end', id: '0' }),
  event({ type: 'finish' }),
];

/** One token's frame as each server writes it. */
export const SPELLINGS = {
  JavaScript: agentPart({ text: TOKEN }),
  Python: `data: {"message": {"modelChunk": {"role": "model", "index": 0, "content": [{"text": "${TOKEN}"}]}}}\n\n`,
  Go: agentChunk({ modelChunk: { content: [{ text: TOKEN }], index: 0, role: 'model' } }),
};

/** As a model that is typing delivers them: each in a read, and a task, of its own. */
export const live = (frames) =>
  Object.assign(
    frames.map((frame) => Buffer.from(frame)),
    { isLive: true },
  );

/** As a replay or a buffering proxy delivers them: in reads of 16 KiB. */
export function buffered(frames) {
  const body = Buffer.from(frames.join(''));
  return repeat(Math.ceil(body.length / 2 ** 14), (index) => body.subarray(index * 2 ** 14, (index + 1) * 2 ** 14));
}

/** Genkit's `streamFlow` takes no `fetch`, so all clients get the global one. */
export function answerWith(reads) {
  globalThis.fetch = async () => {
    const left = reads.values();
    const pull = async (controller) => {
      if (reads.isLive) {
        await new Promise(setImmediate);
      }
      const { done, value } = left.next();
      if (done) {
        controller.close();
      } else {
        controller.enqueue(value);
      }
    };
    return new Response(new ReadableStream({ pull }), { headers: { 'content-type': 'text/event-stream' } });
  };
}
