// One agent over HTTP, on the chat server or on Genkit's own route, with a store and a stream manager in memory.
import { appRoute } from '@genkit-ai/next';
import { chatServer, defineAgent, inMemory, overHttp, streaming, turn } from './agents.mjs';
import { median } from './measure.mjs';
import { repeat, TOKEN } from './wire.mjs';

function serve(route, tokenCount) {
  const reply = streaming(repeat(tokenCount, () => TOKEN));
  const { store, streamManager } = inMemory();
  return overHttp(
    route === 'chat server'
      ? chatServer(reply, { store, streamManager }).handler
      : appRoute(defineAgent(reply, { store }), { streamManager }),
  );
}

export async function firstToken(route) {
  const transport = await serve(route, 20);
  return async () => {
    const times = [];
    for (let count = 0; count < 20; count++) {
      times.push((await turn(transport)).firstTokenMs);
    }
    return { ms: median(times) };
  };
}

export async function longAnswer(route) {
  const transport = await serve(route, 2000);
  return async () => void (await turn(transport));
}
