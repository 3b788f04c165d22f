// The example under a crash, a deploy, a bad network and an impatient user.
import { describe, expect, test } from 'vitest';
import { hold } from '../support/agent';
import { ask, expectSameAfterReload, openIn, patiently, useExample } from './browser';

const { visit, start, kill } = useExample();
const fileOf = (name, megabytes) => ({ name, mimeType: 'text/plain', buffer: Buffer.alloc(megabytes * 1e6, name) });
const warnsOnLeaving = (page) => page.evaluate(() => !dispatchEvent(new Event('beforeunload', { cancelable: true })));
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

  test('is killed in a weather tool, which then runs again', async () => {
    const page = await visit();
    await page.say('Weather in Oslo');
    await page.shows('Finding a station');
    await kill();
    await start();
    await page.log.getByText('right now').waitFor({ timeout: 60_000 });
  });

  test('sends a reminder after a restart, once no approval is open, and not one that was edited away', async () => {
    const page = await visit();
    await ask(page, 'Remind me in 10 seconds to sleep', 'The reminder is set');
    await page.button('Edit').click();
    await page.getByRole('textbox', { name: 'Edit your message' }).fill('Remind me in 10 seconds to stretch');
    await page.keyboard.press('Enter');
    await page.say('Send $5 to Savings');
    await page.shows('Waiting for you');
    await kill();
    await start();
    // This one is due after both of those.
    const later = await visit();
    await ask(later, 'Remind me in 10 seconds to look', 'The reminder is set');
    await later.shows('This is your reminder: look');
    await page.reload();
    await page.button('Approve').click();
    await page.shows('This is your reminder: stretch');
    await expectSameAfterReload(page);
    await page.picture('reminder');
    expect(await page.log.innerText()).not.toContain('sleep');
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
    await page.shows('Not sent yet');
    await page.picture('offline');
    expect(await warnsOnLeaving(page)).toBe(true);
    await page.context().setOffline(false);
    await page.shows(/^never mind$/);
    expect(await page.locator('.card').innerText()).toMatch(/^Transfer \$250.00 to Savings\s+Skipped\s+Not sent.$/);
    expect(await warnsOnLeaving(page)).toBe(false);
    await expectSameAfterReload(page);
  });

  test.each([
    ['Approve', 'You approved it'],
    ['Deny', 'You denied it'],
  ])('loses a click on %s, and the card says which it was', async (choice, text) => {
    const page = await visit();
    await ask(page, 'Send $250 to Savings', 'Waiting for you');
    await page.route('**/api/chat', (route) => route.abort());
    await page.button(choice).click();
    await page.shows(text);
    await page.button('Retry').waitFor();
    await page.picture(`unconfirmed-${choice}`);
    await page.button('Regenerate').click();
    expect(await page.getByRole('dialog').allInnerTexts()).toEqual(
      choice === 'Approve' ? [expect.stringContaining('If the money was sent')] : [],
    );
  });

  test('is cut before a Stop, which says so and takes effect later', async () => {
    const page = await visit();
    await page.say('Plan a tour');
    await page.shows('Weather in Oslo');
    await page.context().setOffline(true);
    await page.button('Stop').click();
    await page.shows('The answer stops once it is back');
    await page.picture('stop-offline');
    await page.context().setOffline(false);
    await page.shows('You stopped this answer');
  });

  test('is slow to open another chat, and nothing can be typed into the old one meanwhile', async () => {
    const page = await visit();
    await ask(page, 'say one', /^one$/);
    await page.getByRole('link', { name: 'New chat' }).click();
    await page.getByText('How can I help?').waitFor();
    await page.isReady();
    await page.say('Tell me about clouds');
    await page.shows('Three clouds');
    const slow = hold();
    await page.route('**/chat/*?_rsc=*', (route) => slow().then(() => route.continue()));
    await page.getByRole('link', { name: 'say one' }).click();
    await page.box.waitFor({ state: 'hidden' });
    await page.picture('opening');
    slow.release();
    await page.shows(/^one$/);
  });

  test('refuses a message as too large, which can be taken back but not retried', async () => {
    const page = await visit();
    await page.route('**/api/chat', (route) => route.fulfill({ status: 413, body: 'Too large' }));
    await page.attach(fileOf('a.txt', 0.001));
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
  test('keeps text that looks like half-written Markdown, at every moment', async () => {
    const page = await visit();
    await page.evaluate(() => {
      window.seen = [];
      const note = () => window.seen.push([...document.querySelectorAll('.markdown')].at(-1)?.textContent ?? '');
      new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
    });
    const text = 'While a<b holds from [0, 1) on, all *.txt files cost $$ to call _private now, and then it ends.';
    await ask(page, `say ${text}`, 'tokens');
    const seen = await page.evaluate(() => window.seen);
    expect([seen.at(-1), seen.filter((each) => !text.startsWith(each))]).toEqual([text, []]);
    expect(new Set(seen).size).toBeGreaterThan(3);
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
    await page.attach(fileOf('huge.txt', 4.1), ...[1, 2, 3, 4, 5, 6].map((count) => fileOf(`${count}.txt`, 3.9)));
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

  test('that is long is summarised, opens at its last page, and keeps its place for an earlier one', async () => {
    const page = await visit();
    for (let count = 1; count <= 12; count++) {
      await ask(page, `say ${count}${'-'.repeat(500)}`, new RegExp(`^${count}-`));
    }
    await page.shows('Earlier messages summarised');
    await page.reload();
    expect(await page.log.locator('article').count()).toBe(20);
    await page.route('**/getSnapshot', (route) =>
      route.request().postData().includes('"before"') ? route.abort() : route.continue(),
    );
    await page.button('Show earlier messages').click();
    const failure = await page.log.getByRole('alert').boundingBox();
    await page.picture('older-failed');
    expect(failure.y + failure.height).toBeLessThan(page.viewportSize().height);
    await page.unrouteAll();
    const placeOfThird = async () => (await page.log.getByText(/^say 3-/).boundingBox()).y;
    const place = await placeOfThird();
    await page.button(/could not be loaded/).click();
    await patiently(() => page.log.locator('article').count()).toBe(24);
    expect(Math.abs((await placeOfThird()) - place)).toBeLessThan(2);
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
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await page.button('Share say one').click();
    await page.button('Copy').click();
    await page.button('Copied').waitFor();
    expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(page.url());
    await page.button('Cancel').click();
    await toggle('Stop sharing');
    await reader.shows('You no longer have access');
    await reader.picture('unshared');
    expect(await reader.locator('main').innerText()).not.toMatch(/cookies|shared with you/);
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
