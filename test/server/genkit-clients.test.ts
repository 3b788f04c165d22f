import { remoteAgent, runFlow, streamFlow } from 'genkit/beta/client';
import { expect, test } from 'vitest';
import { linesOf, request } from '../support/agent';
import { asking, failure } from '../support/chat-requests';
import { openTab, serveChats } from '../support/chat-server';

function flowOptions({ url }, text, sessionId?) {
  const { data: input, init } = asking(text, sessionId);
  return { url, input, init };
}

test('streamFlow reads a turn through its heartbeats, and replays it by its id', async () => {
  const slowly = () => new Promise((resolve) => setTimeout(resolve, 40));
  const server = await serveChats([[slowly, 'Once', slowly, ' upon']], { heartbeatMs: 10 });
  const options = flowOptions(server, 'story');
  const { stream, output, streamId } = streamFlow(options);
  const texts = [];
  for await (const { modelChunk } of stream) {
    texts.push(modelChunk?.content[0].text);
  }
  expect(texts.join('')).toBe('Once upon');
  expect((await output).message.content).toEqual([{ text: 'Once upon' }]);
  expect(await streamFlow({ ...options, streamId: await streamId }).output).toEqual(await output);
});

test('runFlow may say the same words twice, and the transport can load that chat', async () => {
  const server = await serveChats(['One.', 'Two.']);
  const { sessionId } = await runFlow({ ...flowOptions(server, 'hi'), init: undefined });
  await runFlow(flowOptions(server, 'hi', sessionId));
  expect((await openTab(server, { id: sessionId })).lines).toEqual([
    'user: hi',
    'assistant: One.',
    'user: hi',
    'assistant: Two.',
  ]);
});

test('runFlow gets a failure as a result', async () => {
  const result = await runFlow(flowOptions(await serveChats([failure('UNAVAILABLE')]), 'hi'));
  expect(result).toMatchObject({ finishReason: 'failed', error: { status: 'UNAVAILABLE' } });
});

test('remoteAgent chats, keeps state and loads the chat again', async () => {
  const server = await serveChats([request('note', { text: 'a' }), 'Noted.', 'Two.', 'Three.']);
  const agent = remoteAgent({ url: server.url });
  const chat = agent.chat();
  expect((await chat.send('note it')).text).toBe('Noted.');
  expect(chat.state).toEqual({ notes: ['a'] });
  const { snapshotId } = await chat.send('more');
  const loaded = await agent.loadChat({ snapshotId });
  await loaded.send('again');
  expect(linesOf(server.prompts[3]).slice(-4)).toEqual(['model: Noted.', 'user: more', 'model: Two.', 'user: again']);
});

test('remoteAgent answers and restarts interrupts', async () => {
  const server = await serveChats([
    [request('identity', { value: 1 }), request('pay', { sum: 5 }), request('question', {})],
    'Done.',
  ]);
  const chat = remoteAgent({ url: server.url }).chat();
  const { interrupts } = await chat.send('go');
  expect(interrupts.map(({ name }) => name)).toEqual(['pay', 'question']);
  const reply = await chat.resume({ restart: [interrupts[0].restart()], respond: [interrupts[1].respond('yes')] });
  expect(reply.text).toBe('Done.');
  expect(server.ran()).toEqual(['identity', 'pay']);
});

test('a message from remoteAgent reaches the model with all its parts', async () => {
  const server = await serveChats(['Seen.']);
  const content = [
    { text: 'look' },
    { media: { url: 'data:image/png;base64,AAAA', contentType: 'image/png' } },
    { data: { a: 1 } },
    { custom: { b: 2 } },
  ];
  await remoteAgent({ url: server.url })
    .chat()
    .send({ message: { role: 'user', content } });
  expect(server.prompts[0][0].content).toEqual(content);
});
