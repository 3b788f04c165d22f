// A file store gives back a URL for a file's data, so an edit or a regenerate that has arrived is not stored as it was sent.
import { describe, expect, test } from 'vitest';
import { transportTo, until } from '../support/chat';
import { openTab, serveChats, untilStopped } from '../support/chat-server';
import { openHook } from '../support/hook-page';
import { ann, serveWithDatabase } from '../support/postgres-server';

const urlOf = (data) => `data:image/png;base64,${data}`;
const withPicture = (text, data) => ({
  text,
  files: [{ type: 'file', mediaType: 'image/png', filename: 'image.png', url: urlOf(data) }],
});
const serveWithFiles = (script) => serveWithDatabase(script, { hasFiles: true });
const edit = (page, message) => page.hook.sendMessage({ ...message, messageId: page.messages[0].id });

describe.each([
  ['in the message', serveChats],
  ['in a file store', serveWithFiles],
])('an edit that only swaps a picture %s for one of the same name', (_, serve) => {
  test('is not taken for arrived when only its question has', async () => {
    const page = await openHook(await serve(['a1']), ann);
    page.network.mode = 'lossy';
    await page.hook.sendMessage(withPicture('look', 'AAAA'));
    page.network.mode = 'offline';
    await edit(page, withPicture('look', 'BBBB'));
    await page.fails();
    page.network.mode = 'online';
    await page.hook.resumeStream();
    expect([page.messages[0].parts[0].url, page.state.status]).toEqual([urlOf('BBBB'), 'error']);
  });

  test('outlives a reload while it waits for the answer to stop', async () => {
    const server = await serve([['One', untilStopped()]]);
    const hangs = async (url, init) => {
      await fetch(url, init);
      return new Promise((_resolve, reject) => init.signal.addEventListener('abort', reject));
    };
    let isHanging = false;
    const config = { ...ann.config, fetch: (url, init) => (isHanging ? hangs : fetch)(url, init) };
    const page = await openHook(server, { config });
    isHanging = true;
    void page.hook.sendMessage(withPicture('look', 'AAAA'));
    await until(() => expect(server.prompts).toHaveLength(1));
    void edit(page, withPicture('look', 'BBBB'));
    await until(() => expect([...page.storage.values()].join()).toContain('"due"'));
    isHanging = false;
    await page.reload();
    await page.fails(/did not reach/);
    expect(page.messages[0].parts[0].url).toBe(urlOf('BBBB'));
  });
});

describe('an edit whose reply was lost is found to have arrived', () => {
  async function loseReplyTo(message) {
    const server = await serveWithFiles(['a1', 'a2', 'a3']);
    const page = await openHook(server, ann);
    await page.hook.sendMessage(withPicture('look', 'AAAA'));
    page.network.mode = 'lossy';
    await edit(page, message);
    page.network.mode = 'offline';
    const loadChat = () => transportTo(server, ann.config).loadChat(page.id);
    await until(async () => expect(JSON.stringify((await loadChat()).messages)).toContain('"a2"'));
    return { server, page, loadChat };
  }

  test('if it only swaps a picture', async () => {
    const { page } = await loseReplyTo(withPicture('look', 'BBBB'));
    page.network.mode = 'online';
    await page.endsWith('look', 'a2');
  });

  test('if it only swaps a picture, and the page is reloaded', async () => {
    const { page } = await loseReplyTo(withPicture('look', 'BBBB'));
    await page.reload();
    await page.endsWith('look', 'a2');
  });

  test('after another device has gone on', async () => {
    const { server, page } = await loseReplyTo(withPicture('edited', 'BBBB'));
    await (await openTab(server, page, ann.config)).say('phone');
    page.network.mode = 'online';
    await page.endsWith('edited', 'a2', 'phone', 'a3');
  });

  test('after the user has written on, offline', async () => {
    const { page } = await loseReplyTo(withPicture('edited', 'BBBB'));
    void page.send('next');
    // The edit goes again ahead of the message, and fails again.
    await until(() => expect(page.errors).toHaveLength(2));
    page.network.mode = 'online';
    await page.endsWith('edited', 'a2', 'next', 'a3');
  });

  test('at once, in a page that the server has rendered', async () => {
    const { page, loadChat } = await loseReplyTo(withPicture('edited', 'BBBB'));
    const reloaded = page.reload(await loadChat());
    expect(page.lines).toEqual(['edited', 'a2']);
    await reloaded;
  });
});

/** A page with a stored question and picture, whose later requests with that question are refused while `act` runs. */
async function refusedIn(act) {
  let isOverQuota = false;
  const refusal = () => Response.json({ error: { status: 'RESOURCE_EXHAUSTED', message: 'No.' } }, { status: 429 });
  const send = async (url, init) => (isOverQuota && String(init.body).includes('look') ? refusal() : fetch(url, init));
  const page = await openHook(await serveWithFiles(['a1', 'a2']), { config: { ...ann.config, fetch: send } });
  await page.hook.sendMessage(withPicture('look', 'AAAA'));
  isOverQuota = true;
  await act(page);
  await page.fails(/No/);
  isOverQuota = false;
  await page.reload();
  return page;
}

test('a refused regenerate of a question with a stored file leaves no copy of the question', async () => {
  const page = await refusedIn((page) => page.hook.regenerate());
  await page.say('next');
  await page.endsWith('look', 'a1', 'next', 'a2');
});

const swap = (page) => edit(page, withPicture('look', 'BBBB'));

test.each([
  ['in one edit', swap],
  ['and tried again', (page) => swap(page).then(() => page.hook.retry())],
  ['in the second of two edits', (page) => edit(page, withPicture('look again', 'BBBB')).then(() => swap(page))],
])('a refused picture, swapped %s, stays when the user writes on', async (_, act) => {
  const page = await refusedIn(act);
  await page.say('next');
  await page.endsWith('look', 'a1', 'look', 'next', 'a2');
  expect(page.messages[2].parts[0].url).toBe(urlOf('BBBB'));
});

test('a swap of pictures in an edit that the page could not load again is not taken for arrived', async () => {
  const server = await serveWithFiles(['a1', 'a2', 'a3']);
  let isFailing = () => false;
  const send = async (url, init) => (isFailing(String(init.body)) ? Promise.reject(new TypeError()) : fetch(url, init));
  const page = await openHook(server, { config: { ...ann.config, fetch: send } });
  await page.hook.sendMessage(withPicture('look', 'AAAA'));
  isFailing = (body) => !body.includes('AAAA');
  await edit(page, withPicture('edited', 'AAAA'));
  await edit(page, withPicture('edited', 'BBBB'));
  await page.fails();
  await (await openTab(server, page, ann.config)).say('phone');
  isFailing = (body) => body.includes('BBBB');
  await page.hook.resumeStream();
  expect([page.messages[0].parts[0].url, page.state.status]).toEqual([urlOf('BBBB'), 'error']);
});
