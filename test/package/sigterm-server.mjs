// A chat server with no call to `supervise`. Its answer's second half comes when its input ends.
import { serve } from '@hono/node-server';
import { FileSessionStore, genkit } from 'genkit/beta';
import { createChatServer } from '../../dist/server.js';

const ai = genkit({});
const chats = createChatServer({ store: new FileSessionStore(process.env.FOLDER) });
const model = ai.defineModel({ name: 'slow', apiVersion: 'v2' }, async (_, { sendChunk }) => {
  // One listener that comes in mid-turn, and one that goes.
  process.once('SIGTERM', () => console.log('late listener'));
  process.off('SIGTERM', onSignal);
  sendChunk({ content: [{ text: 'Once' }] });
  await new Promise((resolve) => process.stdin.on('end', resolve).resume());
  return { message: { role: 'model', content: [{ text: 'Once upon a time.' }] }, finishReason: 'stop' };
});
const onSignal = () => console.log('removed listener');
process.on('SIGTERM', onSignal);
// As a set-up that runs twice leaves it.
const idle = () => {};
process.on('SIGTERM', idle).on('SIGTERM', idle);

const fetch = chats.handler(ai.defineAgent({ name: 'agent', model, store: chats.store, use: chats.middleware() }));
serve({ fetch, hostname: '127.0.0.1', port: 0, overrideGlobalObjects: false }, ({ port }) =>
  console.log(`port ${port}`),
);
