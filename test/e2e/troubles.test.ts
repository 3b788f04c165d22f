// The example under a crash, a deploy, a bad network and an impatient user.
import { describe, expect, test } from 'vitest';
import { ask, expectSameAfterReload, openIn, patiently, useExample } from './browser';

const { visit, start, kill } = useExample();
const fileOf = (name, megabytes) => ({ name, mimeType: 'text/plain', buffer: Buffer.alloc(megabytes * 1e6, name) });
const attach = (page, ...files) => page.locator('input[type=file]').setInputFiles(files);
const titles = (page) => page.getByRole('navigation').getByRole('listitem').getByRole('link').allInnerTexts();

describe('the server', { timeout: 120_000 }, () => {
  test('is killed in mid-transfer, and the card ends with the receipt', async () => {
    const page = await visit();
    await ask(page, 'Send $250 to Savings', 'Waiting for you');
    const stored = page.waitForResponse('**/api/chat');
    await page.button('Approve').click();
    await stored;
    await kill();
    await page.shows('Reconnecting');
    await page.picture('reconnecting');
    await start();
    await page.log.getByText('The money is on its way').waitFor({ timeout: 60_000 });
    await expectSameAfterReload(page);
    expect(await page.log.innerText()).toMatch(/Sent\. Reference (\w{8}).*\1/s);
  });

  test('gets SIGTERM under next start, and finishes the answer before it exits', async () => {
    const page = await visit();
    await page.say('Tell me about clouds');
    await page.shows('Three clouds');
    await kill('SIGTERM');
    await page.shows('bring rain');
    await page.isIdle();
    await start();
    await expectSameAfterReload(page);
  });

  test('does not come up in production unless it is told where to keep them', async () => {
    const page = await visit();
    await kill();
    await start({ CHATS_DIR: '' });
    const { status } = await fetch(new URL('/', page.url()), { redirect: 'manual' });
    await kill();
    await start();
    expect(status).toBe(500);
  });

  test('starts a turn by itself', async () => {
    const page = await visit();
    await ask(page, 'Remind me in 2 seconds to stretch', 'The reminder is set');
    await page.shows('This is your reminder: stretch');
    await expectSameAfterReload(page);
    await page.picture('reminder');
  });
});

describe('the network', () => {
  test('is so slow that the user types before the scripts have loaded', async () => {
    const page = await visit();
    let release;
    const released = new Promise((resolve) => (release = resolve));
    await page.route('**/_next/**/*.js', (route) => released.then(() => route.continue()));
    await page.reload({ waitUntil: 'commit' });
    await page.box.fill('say early');
    expect([await page.button('Send').isDisabled(), await page.button(/clouds/).isDisabled()]).toEqual([true, true]);
    await page.picture('before-scripts');
    release();
    await page.button('Send').click();
    await page.shows(/^early$/);
  });

  test('is cut, and a card claims nothing that the server has not said', async () => {
    const page = await visit();
    await ask(page, 'Send $250 to Savings', 'Waiting for you');
    await page.context().setOffline(true);
    await page.say('say never mind');
    await page.shows('Reconnecting');
    await page.picture('offline');
    await page.context().setOffline(false);
    await page.shows(/^never mind$/);
    expect(await page.locator('.card').innerText()).toMatch(/^Transfer \$250.00 to Savings\s+Skipped$/);
    await expectSameAfterReload(page);
  });

  test('refuses a message as too large, which can be taken back but not retried', async () => {
    const page = await visit();
    await page.route('**/api/chat', (route) => route.fulfill({ status: 413, body: 'Too large' }));
    await attach(page, fileOf('a.txt', 0.001));
    await page.button('Remove a.txt').waitFor();
    await page.say('read this');
    await page.shows('The assistant did not get this message');
    await page.picture('refused');
    expect(await page.button('Retry').count()).toBe(0);
    await page.button('Take back').click();
    await page.button('Remove a.txt').waitFor();
    expect(await page.box.inputValue()).toBe('read this');
  });

  test('delays an edit until the chat has moved on, and its text comes back to the message box', async () => {
    const page = await visit();
    await ask(page, 'say one', /^one$/);
    const other = await openIn(page.context(), page.url());
    await page.route('**/api/chat{,/**}', (route) => route.abort());
    await page.button('Edit').click();
    await page.getByRole('textbox', { name: 'Edit your message' }).fill('say edited');
    await page.button('Save').click();
    await page.shows('Reconnecting');
    const address = page.url();
    await page.goto('about:blank');
    await ask(other, 'say two', /^two$/);
    await page.unrouteAll();
    await page.goto(address);
    await page.button('Retry').click();
    await page.getByText('The chat had moved on').waitFor();
    await page.picture('overtaken-edit');
    expect([await page.box.inputValue(), await page.locator('.bubble').allInnerTexts()]).toEqual([
      'say edited',
      ['say one', 'say two'],
    ]);
  });

  test("fails a rename, and the sidebar's error clears", async () => {
    const page = await visit();
    await ask(page, 'say one', /^one$/);
    await page.route('**/renameChat', (route) => route.abort());
    await page.button('Rename say one').click();
    await page.keyboard.type('Lost\n');
    const alert = page.getByRole('navigation').getByRole('alert');
    await alert.waitFor();
    await alert.waitFor({ state: 'detached' });
  });
});

describe('an answer', () => {
  test('keeps text that looks like half-written Markdown', async () => {
    const page = await visit();
    for (const text of [
      'The loop runs while i<n and then it ends.',
      'From [0, 1) on',
      'All *.txt files',
      'Call _private now',
      'It is $$ to me',
    ]) {
      await page.say(`say ${text}`);
      await patiently(() => page.locator('.markdown').last().innerText()).toBe(text);
      await page.isIdle();
      expect(await page.locator('.markdown').last().innerText()).toBe(text);
    }
  });

  test("that is stopped keeps the sub-agent's text, and does not look failed", async () => {
    const page = await visit();
    await page.say('Research night trains');
    await page.shows('Night trains save');
    await page.button('Stop').click();
    await page.shows('You stopped this answer');
    await page.picture('stopped-card');
    expect(await page.locator('.card').innerText()).toMatch(/Stopped\s+Night trains save/);
    expect(await page.locator('.failed').count()).toBe(0);
  });

  test('that is stopped before its first word is called stopped', async () => {
    const page = await visit();
    await page.route(
      '**/api/chat',
      (route) =>
        page
          .button('Stop')
          .click()
          .then(() => route.continue()),
      { times: 1 },
    );
    await page.say('Tell me about clouds');
    await page.shows('You stopped this answer');
    await expectSameAfterReload(page);
  });

  test('that is regenerated and stopped before its first word leaves arrows on its question', async () => {
    const page = await visit();
    await ask(page, 'say one', /^one$/);
    const stopFirst = (route) =>
      page
        .button('Stop')
        .click()
        .then(() => route.continue());
    await page.route('**/api/chat', stopFirst, { times: 1 });
    await page.button('Regenerate').click();
    await page.shows('2 / 2');
    await page.picture('unanswered-version');
    await page.button('Previous version').click();
    await page.shows(/^one$/);
  });

  test('that runs cannot be left by a version arrow', async () => {
    const page = await visit();
    await ask(page, 'say one', /^one$/);
    await page.button('Regenerate').click();
    await page.shows('2 / 2');
    await page.say('Tell me about clouds');
    await page.shows('Three clouds');
    expect(await page.button('Previous version').isDisabled()).toBe(true);
  });

  test('does not pay for clicks that were meant for "Add payee"', async () => {
    const page = await visit();
    await ask(page, 'Pay $40 to Corner Bakery', 'New payee');
    await page.button('Add payee').click({ trial: true });
    const { x, y, width, height } = await page.button('Add payee').boundingBox();
    const click = () => page.mouse.click(x + width / 2, y + height / 2);
    await patiently(() => click().then(() => page.locator('button:enabled', { hasText: 'Approve' }).count())).toBe(1);
    await click();
    await page.picture('after-payee');
    await expectSameAfterReload(page);
    await page.shows('Waiting for you');
  });
});

describe('a chat', () => {
  test('takes the files that fit, names the others, and keeps them through a reload', async () => {
    const page = await visit();
    await attach(page, fileOf('huge.txt', 4.1), ...[1, 2, 3, 4, 5, 6].map((count) => fileOf(`${count}.txt`, 3.9)));
    await page.button('Remove 5.txt').waitFor();
    await page.picture('files');
    expect((await page.locator('.problem').allInnerTexts()).map((text) => text.split(' ')[0])).toEqual([
      'huge.txt',
      '6.txt',
    ]);
    await patiently(() => page.evaluate(countDrafts)).toBe(1);
    await page.reload();
    await page.button('Remove 5.txt').waitFor();
    await page.button('Send').click();
    await page.shows('I got 5 files');
    await expectSameAfterReload(page);
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      page.getByRole('link', { name: '3.txt' }).click(),
    ]);
    expect([download.url(), await download.failure()]).toEqual([expect.stringContaining('/api/chat/files/'), null]);
  });

  test('that is long is summarised, and opens at its last page', async () => {
    const page = await visit();
    for (let count = 1; count <= 12; count++) {
      await ask(page, `say ${count}${'-'.repeat(500)}`, new RegExp(`^${count}-`));
    }
    await page.shows('Earlier messages summarised');
    await page.reload();
    expect(await page.log.locator('article').count()).toBe(20);
    await page.button('Show earlier messages').click();
    await patiently(() => page.log.locator('article').count()).toBe(24);
  });

  test('is renamed by clicking away, searched and deleted, and another window follows', async () => {
    const page = await visit();
    await ask(page, 'say one', /^one$/);
    const other = await openIn(page.context(), page.url());
    await page.button('Rename say one').click();
    await page.keyboard.type('Oslo trip');
    await page.box.click();
    await patiently(async () => [await titles(other), await other.title()]).toEqual([['Oslo trip'], 'Oslo trip']);
    await page.getByRole('searchbox').fill('rome');
    await page.getByText('No chat has that').waitFor();
    await page.getByRole('searchbox').fill('oslo');
    await page.button('Delete Oslo trip').click();
    await page.button('Delete').click();
    await other.shows('This chat has been deleted');
    await patiently(() => titles(other)).toEqual([]);
    await other.picture('deleted');
    expect([await other.button('Retry').count(), await other.box.count()]).toEqual([0, 0]);
  });

  test('is shared, followed live without the right to write, and unshared', async () => {
    const page = await visit();
    await ask(page, 'say one', /^one$/);
    const toggle = async (action) => {
      await page.button('Share say one').click();
      await page.picture('share');
      await page.button(action).click();
      await page.locator('.is-on').waitFor({ state: action === 'Share' ? 'attached' : 'detached' });
    };
    await toggle('Share');
    const reader = await visit(page.url());
    await page.say('Send $5 to Savings');
    await reader.shows('Waiting for the owner');
    await page.button('Approve').click({ trial: true });
    await reader.picture('read-only');
    expect(await reader.title()).toBe('say one');
    expect([await reader.button('Approve').isDisabled(), await reader.box.count()]).toEqual([true, 0]);
    await toggle('Stop sharing');
    await reader.reload();
    await reader.getByText('There is no chat here').waitFor();
  });
});

function countDrafts() {
  return new Promise((resolve) => {
    indexedDB.open('keyval-store').onsuccess = ({ target }) => {
      target.result.transaction('keyval').objectStore('keyval').count().onsuccess = (event) =>
        resolve(event.target.result);
    };
  });
}
