import assert from 'node:assert/strict';
import { InMemorySessionStore } from 'genkit/beta';
import { messagesFromSnapshot, rewindable } from 'genkit-chat-transport';
import { bundle } from './bundle.mjs';
import { intoChat, ours, theSdks, throughOurs, throughStreamFlow } from './clients.mjs';
import { compare, heading, report, retained, spyOn, tenfold } from './measure.mjs';
import {
  agentChunk,
  agentPart,
  agentResult,
  agentTokens,
  buffered,
  live,
  repeat,
  SPELLINGS,
  sdkTokens,
  TOKEN,
} from './wire.mjs';

const turnOf = (frames) => buffered([...frames, agentResult()]);
const chats = (shape, count, frame) => [
  intoChat(theSdks, shape(sdkTokens(count)), count),
  intoChat(ours, shape([...repeat(count, () => frame), agentResult()]), count),
];
const clients = (frames) => [throughStreamFlow, throughOurs].map((client) => client(turnOf(frames)));

const image = agentPart({ media: { url: `data:image/png;base64,${'Q'.repeat(6e6)}`, contentType: 'image/png' } });
const items = repeat(500, (id) => ({ id, title: `item ${id}`, done: false }));
const patches = [
  { op: 'replace', path: '', value: { items } },
  ...repeat(1000, (index) => ({ op: 'replace', path: `/items/${index % 500}/done`, value: index < 500 })),
].map((operation) => agentChunk({ customPatch: [operation] }));

function toolInput(kilobytes) {
  const fragments = ['{"rows":[', ...repeat(kilobytes * 10, () => '{"a":"b"},'.repeat(10)), '{}]}'];
  const frames = fragments.map((input) => agentPart({ toolRequest: { name: 'save', ref: '1', input } }));
  return intoChat(ours, live([...frames, agentResult()]), 0);
}

const brackets = (count) =>
  throughOurs(
    turnOf([agentPart({ toolRequest: { name: 'save', input: { text: `${']'.repeat(count)}.` }, partial: true } })]),
  );

function callsWithoutRefs(count) {
  const responses = repeat(count, (output) => ({ toolResponse: { name: 'find', output } }));
  const requests = repeat(count, (id) => agentPart({ toolRequest: { name: 'find', input: { id } } }));
  return throughOurs(turnOf([...requests, agentChunk({ modelChunk: { role: 'tool', content: responses } })]));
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

async function readsToRewind(turns) {
  const store = new InMemorySessionStore();
  const messages = [];
  for (let turn = 0; turn < turns; turn++) {
    const base = turn > 0 ? `s${turn - 1}` : undefined;
    const stamp = {
      questions: [{ id: `q${turn}`, role: 'user', parts: [{ type: 'text' }] }],
      answerId: `a${turn}`,
      base,
    };
    messages.push(
      { role: 'user', content: [{ text: 'q' }], metadata: { genkitChat: { v: 1, turn: stamp } } },
      { role: 'model', content: [{ text: 'a' }] },
    );
    await store.saveSnapshot(`s${turn}`, () => ({
      sessionId: 'chat',
      parentId: base,
      status: 'completed',
      createdAt: '',
      state: { messages },
    }));
  }
  let reads = 0;
  const snapshotId = `before~${encodeURIComponent('["chat","q0"]')}`;
  assert.deepEqual((await rewindable(spyOn(store, () => reads++)).getSnapshot({ snapshotId })).state.messages, []);
  return reads;
}

heading('The transport: their time over ours');
for (const [server, frame] of Object.entries(SPELLINGS)) {
  await compare(
    `20,000 tokens replayed from ${server} into a chat, DefaultChatTransport`,
    ...chats(buffered, 20_000, frame),
  );
}
await compare('5,000 live tokens into a chat, DefaultChatTransport', ...chats(live, 5000, SPELLINGS.JavaScript));
await compare('A 6 MB image, streamFlow', ...clients([image]));
await compare('1,000 patches to 500 items, streamFlow with applyPatch', ...clients(patches));

heading('Our time for ten times the work');
await compare('100,000 tokens over 10,000', ...tenfold((count) => throughOurs(buffered(agentTokens(count))), 10_000));
await compare('1 MB of tool input into a chat over 100 kB', ...tenfold(toolInput, 100), { rounds: 3 });
await compare('100,000 brackets in a partial input over 10,000', ...tenfold(brackets, 10_000));
await compare('2,000 calls without refs over 200', ...tenfold(callsWithoutRefs, 200));
await compare('10,000 turns restored over 1,000', ...tenfold(restoring, 1000));
report(
  'Snapshots read to rewind to the first message, of 1,000 turns and of 100',
  `${await readsToRewind(1000)} and ${await readsToRewind(100)}`,
);

heading('Heap still in use');
await retained(`A chat with an answer of ${TOKEN.length} MB`, intoChat(ours, buffered(agentTokens(1e6)), 1e6));
const oneTurn = throughOurs(buffered(agentTokens(20)));
await retained('After 10,000 turns through one transport', async () => {
  for (let turn = 0; turn < 10_000; turn++) {
    await oneTurn();
  }
});

heading('Minified and gzipped, with dependencies');
for (const [names, entry] of [
  ['{ GenkitChatTransport }', 'genkit-chat-transport/client'],
  ['{ mapUIMessageToGenkit }', 'genkit-chat-transport'],
]) {
  report(`${names} from ${entry}`, `${(await bundle(names, entry)).kilobytes.toFixed(1)} kB`);
}
