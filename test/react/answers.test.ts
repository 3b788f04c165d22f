import { describe, expect, test, vi } from 'vitest';
import { hold, request } from '../support/agent';
import { until } from '../support/chat';
import { serveChats } from '../support/chat-server';
import { allServers, focus, inBrowser, openPage, resumingServers } from '../support/react';

inBrowser();

const pay = request('pay', { sum: 1 });
const question = request('question', {});
const withModel = (model) => ({ headers: { model }, body: { model } });

describe.each(allServers)('on %s', (_, serve) => {
  test('answers go by themselves, with the headers and body of the message that began the turn', async () => {
    const page = await openPage(await serve([pay, question, 'a1', 'a2']));
    await page.send('q1', withModel('big'));
    await page.settled();
    await page.approve();
    await until(() => expect(page.cards).toHaveLength(2));
    await page.settled();
    await page.answer('yes');
    await page.shows('q1', 'a1');
    const turns = page.network.of('turn');
    expect(new Set(turns.map(({ headers }) => headers.get('model')))).toEqual(new Set(['big']));
    expect(new Set(turns.map(({ body }) => body.model))).toEqual(new Set(['big']));

    await page.say('q2');
    expect(page.network.of('turn').at(-1).body.model).toBeUndefined();
  });

  test('a step with a server tool, an approval and a question goes once all are answered', async () => {
    const server = await serve([[request('forecast', { city: 'Oslo' }), pay, question], 'a1']);
    const page = await (await openPage(server)).say('q1');
    await page.approve(page.cards[1]);
    focus();
    await page.settled();
    expect(server.prompts).toHaveLength(1);
    await page.answer('yes');
    await page.shows('q1', 'a1');
    expect(server.ran()).toEqual(['forecast', 'pay']);
  });

  test('onToolCall answers a client tool, once', async () => {
    const onToolCall = vi.fn(({ toolCall }) => {
      void page.chat.addToolOutput({ tool: 'question', toolCallId: toolCall.toolCallId, output: 'yes' });
    });
    const page = await openPage(await serve([question, 'a1']), { onToolCall });
    await page.say('q1');
    expect(page.lines).toEqual(['q1', 'a1']);
    expect(onToolCall).toHaveBeenCalledOnce();
  });
});

test("the app's sendAutomaticallyWhen replaces the default", async () => {
  const server = await serveChats([pay, 'a1']);
  const page = await (await openPage(server, { sendAutomaticallyWhen: () => false })).say('q1');
  await page.approve();
  await page.settled();
  expect(server.ran()).toEqual([]);
  await page.chat.sendMessage();
  await page.shows('q1', 'a1');
});

test('a turn uses the callbacks and the transport of the latest render', async () => {
  const pause = hold();
  const callbacks = () => ({ onData: vi.fn(), onToolCall: vi.fn(), onFinish: vi.fn(), onError: vi.fn() });
  const [early, late] = [callbacks(), callbacks()];
  const server = await serveChats([[pause, request('note', { text: 'n' })], question, new Error('down')]);
  const page = await openPage(server, early);
  const { sendMessage } = page.chat;
  void page.send('q1');
  await pause.reached;
  await page.rerender({ ...late, config: { headers: { token: 'new' } } });
  pause.release();
  await until(() => expect(late.onFinish).toHaveBeenCalled());
  await page.answer('yes');
  await page.has({ status: 'error' });

  expect(page.network.of('turn').at(-1).headers.get('token')).toBe('new');
  expect(page.chat.sendMessage).toBe(sendMessage);
  for (const name of Object.keys(late)) {
    expect(late[name], name).toHaveBeenCalled();
    expect(early[name], name).not.toHaveBeenCalled();
  }
});

test('a tab that follows a turn does not run onToolCall', async () => {
  const pause = hold();
  const server = await serveChats([['One', pause, question], ' two']);
  const [inSender, inFollower] = [vi.fn(), vi.fn()];
  const sender = await openPage(server, { onToolCall: inSender });
  const follower = await openPage(server, { id: sender.id, onToolCall: inFollower });
  void sender.send('q1');
  await follower.shows('q1', 'One');
  pause.release();
  await until(() => expect(follower.cards).toHaveLength(1));
  await sender.settled();
  await sender.answer('yes');
  await follower.shows('q1', 'One two');
  expect(inSender).toHaveBeenCalledOnce();
  expect(inFollower).not.toHaveBeenCalled();
  await follower.equalsStore();
});

test.each(resumingServers)('on %s the sender runs onToolCall once after a reload', async (_, serve) => {
  const [pause, onToolCall] = [hold(), vi.fn()];
  const first = await openPage(await serve([['One', pause, question]]), { onToolCall });
  void first.send('q1');
  await first.shows('q1', 'One');
  const page = await first.reload({ onToolCall });
  pause.release();
  await until(() => expect(onToolCall).toHaveBeenCalled());
  focus();
  await page.settled();
  expect(onToolCall).toHaveBeenCalledOnce();
});
