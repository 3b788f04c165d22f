// An edit of the first message on Genkit's own route, whose store cannot go back there.
import { describe, expect, test } from 'vitest';
import { linesOf, serveAgent } from '../support/agent';
import { chatWith } from '../support/chat';
import { openHook } from '../support/hook-page';

const REFUSAL = /^FAILED_PRECONDITION.*new chat.*rewindable.*branching: false/;
const edit = (chat, { messages } = chat) => chat.sendMessage({ text: 'hello', messageId: messages[0].id });

describe.each([
  ['with the snapshot route', () => ({})],
  ['without it', ({ url }) => ({ getSnapshotUrl: `${url}/missing` })],
])('%s', (_, configFor) => {
  test('it is refused, and neither a Retry nor a later message delivers it', async () => {
    const server = await serveAgent(['Noted.', 'Again.']);
    const chat = await chatWith(server, configFor(server)).say('my card is 4111');
    await chat.regenerate();
    expect(chat.answer).toBe('Again.');
    for (const act of [() => edit(chat), () => chat.regenerate(), () => chat.sendMessage(), () => chat.say('more')]) {
      await act();
      expect([chat.error?.message, server.prompts.length]).toEqual([expect.stringMatching(REFUSAL), 2]);
    }
  });

  test('it goes if the first turn has failed', async () => {
    const server = await serveAgent([new Error('down'), 'Hi.']);
    const chat = await chatWith(server, configFor(server)).say('my card is 4111');
    await edit(chat);
    expect(linesOf(server.prompts[1])).toEqual(['user: hello']);
  });
});

test('the hook marks it, and goes on from the stored chat with the next message', async () => {
  const server = await serveAgent(['Noted.', 'Fine.']);
  const page = await (await openHook(server)).say('my card is 4111');
  await edit(page.hook, page);
  await page.hook.retry();
  await page.fails(REFUSAL);
  await page.send('more');
  await page.endsWith('my card is 4111', 'Noted.', 'hello', 'more', 'Fine.');
  expect(page.messages[2].metadata.genkit.refused).toBe('all');
  expect(server.prompts.map(linesOf).at(-1)).toEqual(['user: my card is 4111', 'model: Noted.', 'user: more']);
});

test('with branching: false it is appended', async () => {
  const server = await serveAgent(['Noted.', 'Appended.']);
  await edit(await chatWith(server, { branching: false }).say('first'));
  expect(linesOf(server.prompts[1])).toEqual(['user: first', 'model: Noted.', 'user: hello']);
});
