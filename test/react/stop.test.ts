import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hold, request } from '../support/agent';
import { until } from '../support/chat';
import { serveChats, untilStopped } from '../support/chat-server';
import { allServers, inBrowser, openPage, resumingServers } from '../support/react';

inBrowser();

const isStopped = (page) => until(() => expect(page.chat.messages.at(-1).metadata.genkit.stopped).toBe(true));

describe.each([...allServers, resumingServers[1]])('on %s', (_, serve) => {
  test('Stop keeps what was shown, and the next message goes', async () => {
    const page = await openPage(await serve([['One', untilStopped()], 'a2']));
    void page.send('q1');
    await page.shows('q1', 'One');
    await page.chat.stop();
    await page.say('q2');
    expect(page.lines).toEqual(['q1', 'One', 'q2', 'a2']);
    expect(page.statuses).not.toContain('error');
  });

  test.each([
    ['sending', (chat) => chat.sendMessage({ text: 'q3' })],
    ['regenerate', (chat) => chat.regenerate()],
    // Genkit's own route refuses an edit of the first message.
    ['an edit', (chat) => chat.sendMessage({ text: 'q3', messageId: chat.messages[2].id })],
  ])('Stop straight after %s ends the turn', async (_, begin) => {
    const page = await (await openPage(await serve(['a1', 'a2', untilStopped()]))).say('q1');
    await page.say('q2');
    const turn = begin(page.chat);
    await page.chat.stop();
    await turn;
    await page.settled();
    expect(page.statuses).not.toContain('error');
  });

  test('Stop just after an approved tool has run does not set the answer going again', async () => {
    const stopped = untilStopped();
    const server = await serve([request('pay', { sum: 1 }), stopped, 'unwanted']);
    const page = await (await openPage(server)).say('q1');
    await page.approve();
    await until(() => expect(stopped.isReached).toBe(true));
    await page.chat.stop();
    await page.settled();
    expect(server.prompts).toHaveLength(2);
  });

  test('Stop with nothing running does not end the message sent right after it', async () => {
    const page = await openPage(await serve(['a1']));
    void page.chat.stop();
    await page.say('q1');
    expect(page.lines).toEqual(['q1', 'a1']);
    expect(page.network.of('stop')).toEqual([]);
  });
});

test('Stop reaches the model, and the screen is what is stored', async () => {
  const stopped = untilStopped();
  const page = await openPage(await serveChats([['One', stopped]]));
  void page.send('q1');
  await page.shows('q1', 'One');
  await page.chat.stop();
  await isStopped(page);
  expect(stopped.isStopped).toBe(true);
  await page.equalsStore();
});

test('Stop straight after an approval ends the turn that it begins', async () => {
  const page = await (await openPage(await serveChats([request('pay', { sum: 1 }), untilStopped()]))).say('q1');
  void page.approve();
  await page.chat.stop();
  await isStopped(page);
  await page.equalsStore();
});

test('Stop while a file is being read ends its turn', async () => {
  const reading = hold();
  class SlowReader extends window.FileReader {
    readAsDataURL(file) {
      void reading().then(() => super.readAsDataURL(file));
    }
  }
  const files = [new window.File(['x'], 'x.txt', { type: 'text/plain' })];
  vi.stubGlobal('FileReader', SlowReader).stubGlobal('FileList', class extends Array {});
  const page = await openPage(await serveChats([untilStopped()]));
  // A `FileList` is no array, and jsdom cannot make one.
  const list = Object.assign(Object.create(FileList.prototype), { ...files, length: 1 });
  const turn = page.chat.sendMessage({ text: 'q1', files: list });
  void page.chat.stop();
  await reading.reached;
  reading.release();
  await turn;
  expect(page.network.of('stop')).not.toEqual([]);
  await page.equalsStore();
});

test('Stop ends a loop of client tools', async () => {
  const server = await serveChats(() => request('question', {}));
  const onToolCall = ({ toolCall }) => {
    void page.chat.stop();
    void page.chat.addToolOutput({ tool: 'question', toolCallId: toolCall.toolCallId, output: 'again' });
  };
  const page = await openPage(server, { onToolCall });
  await page.say('q1');
  expect(server.prompts).toHaveLength(1);
});

test("a follower's Stop ends the turn in both tabs", async () => {
  const server = await serveChats([['One', untilStopped()]]);
  const sender = await openPage(server);
  const follower = await openPage(server, { id: sender.id });
  void sender.send('q1');
  await follower.shows('q1', 'One');
  await follower.chat.stop();
  await isStopped(sender);
  await isStopped(follower);
});

test('Stop ends a turn whose connection was lost for good', async () => {
  const server = await serveChats([['One', untilStopped()]]);
  const page = await openPage(server, { config: { reconnect: false } });
  void page.send('q1');
  await page.shows('q1', 'One');
  server.drop();
  await page.has({ status: 'error' });
  await page.chat.stop();
  await isStopped(page);
  await page.has({ status: 'ready' });
});

test('the screen stops even if the server cannot be told', async () => {
  const pause = hold();
  onTestFinished(pause.release);
  const page = await openPage(await serveChats([['One', pause]]));
  void page.send('q1');
  await page.shows('q1', 'One');
  page.network.isDown = true;
  await page.chat.stop();
  await page.has({ status: 'ready' });
  expect(page.lines).toEqual(['q1', 'One']);
});

test('a double click on regenerate ends in one answer', async () => {
  const page = await (await openPage(await serveChats(() => 'a'))).say('q1');
  await Promise.all([page.chat.regenerate(), page.chat.regenerate()]);
  await page.settled();
  expect(page.lines).toEqual(['q1', 'a']);
  await page.equalsStore();
});
