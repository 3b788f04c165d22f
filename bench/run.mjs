import assert from 'node:assert/strict';
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { messagesFromSnapshot } from 'genkit-chat-transport';
import { bundle } from './bundle.mjs';
import { intoChat, ours, theSdks, throughOurs, throughStreamFlow } from './clients.mjs';
import {
  agentChunk,
  agentPart,
  agentResult,
  agentTokens,
  buffered,
  oneReadEach,
  repeat,
  sdkTokens,
  TOKEN,
} from './wire.mjs';

const ROUNDS = 7;
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Runs the two in turn, so that both meet the same machine. The first round only warms up. */
async function compare(title, first, second) {
  const times = [[], []];
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [side, work] of [first, second].entries()) {
      gc();
      const start = performance.now();
      await work();
      if (round) {
        times[side].push(performance.now() - start);
      }
    }
  }
  const [a, b] = times.map(median);
  console.log(`${title}: ${(a / b).toFixed(1)}x (${a.toFixed(1)} ms, ${b.toFixed(1)} ms)`);
}

/** The heap that is still in use while the result of `work` is held. */
async function retained(title, work) {
  const used = async () => {
    await sleep(50);
    gc();
    return process.memoryUsage().heapUsed;
  };
  await work();
  const before = await used();
  const held = [await work()];
  console.log(`${title}: ${(((await used()) - before) / 1000).toFixed(0)} kB`);
  held.pop();
}

const chats = (shape, count) => [
  intoChat(theSdks, shape(sdkTokens(count)), count),
  intoChat(ours, shape(agentTokens(count)), count),
];
const clients = (frames) =>
  [throughStreamFlow, throughOurs].map((client) => client(buffered([...frames, agentResult()])));
const tenfold = (workFor, count) => [workFor(count * 10), workFor(count)];

const image = agentPart({ media: { url: `data:image/png;base64,${'Q'.repeat(6e6)}`, contentType: 'image/png' } });
const items = repeat(500, (id) => ({ id, title: `item ${id}`, done: false }));
const patches = [
  { op: 'replace', path: '', value: { items } },
  ...repeat(1000, (index) => ({ op: 'replace', path: `/items/${index % 500}/done`, value: index < 500 })),
].map((operation) => agentChunk({ customPatch: [operation] }));

function toolInput(kilobytes) {
  const fragments = ['{"rows":[', ...repeat(kilobytes * 100, () => '{"a":"b"},'), '{}]}'];
  const frames = fragments.map((input) => agentPart({ toolRequest: { name: 'save', ref: '1', input } }));
  return throughOurs(buffered([...frames, agentResult()]));
}

function restoring(turns) {
  const messages = repeat(turns, (turn) => [
    { role: 'user', content: [{ text: 'question' }] },
    { role: 'model', content: [{ toolRequest: { name: 'find', ref: `${turn}`, input: {} } }] },
    { role: 'tool', content: [{ toolResponse: { name: 'find', ref: `${turn}`, output: turn } }] },
    { role: 'model', content: [{ text: 'answer' }] },
  ]).flat();
  return () => assert.equal(messagesFromSnapshot({ state: { messages } }).length, turns * 2);
}

console.log(`Node.js ${process.version}, ${cpus().length} x ${cpus()[0].model}\n\nTheir time over ours`);
await compare('20,000 tokens replayed into a chat, DefaultChatTransport', ...chats(buffered, 20_000));
await compare('5,000 tokens, one a read, into a chat, DefaultChatTransport', ...chats(oneReadEach, 5000));
await compare('A 6 MB image, streamFlow', ...clients([image]));
await compare('1,000 patches to 500 items, streamFlow with applyPatch', ...clients(patches));

console.log('\nOur time for ten times the work');
await compare('100,000 tokens over 10,000', ...tenfold((count) => throughOurs(buffered(agentTokens(count))), 10_000));
await compare('200 kB of tool input over 20 kB', ...tenfold(toolInput, 20));
await compare('10,000 turns restored over 1,000', ...tenfold(restoring, 1000));

console.log('\nHeap still in use');
for (const count of [500_000, 1_000_000]) {
  const title = `A chat with an answer of ${(count * TOKEN.length) / 1000} kB`;
  await retained(title, intoChat(ours, buffered(agentTokens(count)), count));
}
const oneTurn = throughOurs(buffered(agentTokens(20)));
await retained('After 10,000 turns through one transport', async () => {
  for (let turn = 0; turn < 10_000; turn++) {
    await oneTurn();
  }
});

console.log('\nMinified and gzipped');
for (const [names, entry] of [
  ['{ GenkitChatTransport }', 'genkit-chat-transport/client'],
  ['*', 'genkit-chat-transport/client'],
  ['{ mapUIMessageToGenkit }', 'genkit-chat-transport'],
]) {
  console.log(`${names} from ${entry}: ${(await bundle(names, entry)).kilobytes.toFixed(2)} kB`);
}
