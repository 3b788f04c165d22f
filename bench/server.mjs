import assert from 'node:assert/strict';
import { once } from 'node:events';
import { InMemorySessionStore } from 'genkit/beta';
import { chatServer, direct, inMemory, overHttp, streaming, turn, wholeAtOnce } from './agents.mjs';
import { apart, compare, heading, heapUsed, median, report, spyOn } from './measure.mjs';
import { repeat, TOKEN } from './wire.mjs';

const tokensOf = (count) => repeat(count, () => TOKEN);

async function savesFor(count) {
  let saves = 0;
  const store = spyOn(new InMemorySessionStore(), (name) => name === 'saveSnapshot' && saves++);
  await turn(direct(chatServer(streaming(tokensOf(count)), { store }).handler));
  return saves;
}

async function timesToStop() {
  let abortedAt;
  const reply = async ({ sendChunk, abortSignal }) => {
    sendChunk({ content: [{ text: TOKEN }] });
    await once(abortSignal, 'abort');
    abortedAt = performance.now();
    throw abortSignal.reason;
  };
  const transport = await overHttp(chatServer(reply, inMemory()).handler);
  const times = [];
  for (let round = 0; round < 21; round++) {
    const chatId = crypto.randomUUID();
    let stoppedAt;
    const onToken = () => {
      stoppedAt = performance.now();
      void transport.stop(chatId);
    };
    await turn(transport, { chatId, onToken });
    times.push(abortedAt - stoppedAt);
  }
  return times;
}

/** The store forgets each ended turn and the stream manager keeps nothing, so all that is left is the server's own. */
async function leftBehind() {
  const snapshots = new Map();
  let listeners = 0;
  const store = {
    getSnapshot: async ({ snapshotId }) => snapshots.get(snapshotId),
    async saveSnapshot(id, mutator) {
      const next = mutator(snapshots.get(id));
      next?.status === 'pending' ? snapshots.set(id, next) : snapshots.delete(id);
      return next && id;
    },
    onSnapshotStateChange() {
      listeners++;
      return () => listeners--;
    },
  };
  const discard = async () => {};
  const streamManager = { open: async () => ({ write: discard, done: discard, error: discard }) };
  const transport = direct(chatServer(streaming(tokensOf(5)), { store, streamManager }).handler);
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  const play = async (turns) => {
    for (let count = 0; count < turns; count++) {
      await turn(transport);
    }
    return { heap: await heapUsed(), timers: timers() };
  };
  // The tables behind weak maps take this long to reach their size.
  const before = await play(6000);
  const after = await play(10_000);
  assert.equal(snapshots.size, 0);
  return `${after.timers - before.timers} timers, ${listeners} listeners, ${((after.heap - before.heap) / 1000).toFixed(0)} kB`;
}

heading("The chat server: our time over that of Genkit's own route with a stream manager");
const bothRoutes = (name) => Promise.all(['chat server', 'own'].map((route) => apart('./routes.mjs', name, route)));
await compare('The first token', ...(await bothRoutes('firstToken')), { rounds: 15 });
await compare('A turn of 2,000 tokens', ...(await bothRoutes('longAnswer')), { rounds: 15 });

heading('The chat server alone');
report('Store writes for a turn of 20 tokens and of 2,000', `${await savesFor(20)} and ${await savesFor(2000)}`);
const stops = await timesToStop();
report(
  'From stop() to the model, median and slowest',
  `${median(stops).toFixed(1)} ms and ${Math.max(...stops).toFixed(1)} ms`,
);
report(
  '200 turns at once',
  await wholeAtOnce(await overHttp(chatServer(streaming(tokensOf(200)), inMemory()).handler), 200, tokensOf(200)),
);
report('Left behind by 10,000 turns', await leftBehind());
