import { describe, expect, test } from 'vitest';
import { ask, expectSameAfterReload, openIn, patiently, useExample } from './browser';

const { visit } = useExample();

describe('a suggested prompt', () => {
  test('shows live progress, then results and tokens, and leaves the focus in the message box', async () => {
    const page = await visit();
    await page.picture('welcome');
    await page.button(/Compare the weather/).click();
    expect(await page.focused()).toBe('Message');
    await page.shows('Reading its sensors');
    await page.picture('progress');
    await page.shows(/°C and .*°C right now/);
    await page.shows(/\d+ tokens/);
    await expectSameAfterReload(page);
  });

  test.each([
    [/clouds/, 'bring rain'],
    [/card cost/, 'Using your card abroad'],
    [/night trains/, 'In short'],
    [/this file/, 'The largest total is that of Hotels'],
    [/What time/, 'where you are'],
  ])('%s is answered, and survives a reload', async (prompt, answer) => {
    const page = await visit();
    await page.button(prompt).click();
    await page.shows(answer);
    await expectSameAfterReload(page);
    await page.picture(prompt.source.replace(' ', '-'));
  });

  test('fails in mid-answer for each chat, and one Retry goes on from there after a reload', async () => {
    for (const page of [await visit(), await visit()]) {
      await page.button(/outage/).click();
      await page.shows('cannot be reached right now');
      await expectSameAfterReload(page);
      await page.picture('failed');
      await page.button('Retry').click();
      await page.shows('The retry went on');
      await page.isIdle();
      expect(await page.log.innerText()).not.toMatch(/Failed|Retry/);
    }
  });
});

describe('the scripted model', () => {
  test('reads what it can, and says when it cannot', async () => {
    const page = await visit();
    await ask(page, 'Send $.50 to Savings', 'Transfer $0.50 to Savings');
    for (const amount of ['-$50', '€50']) {
      await page.say(`Send ${amount} to Savings`);
      await page.shows(amount);
      await patiently(() => page.locator('article').last().innerText()).toContain('could not read that as an amount');
      await page.isIdle();
    }
    await ask(page, 'gbp to jpy', 'Exchange rate, GBP to JPY');
    await page.button('Get the rate').click();
    await page.shows('1 GBP = 191.6 JPY');
    await ask(page, 'Weather in Oslo, Rome, and Paris', 'right now');
    expect(await page.getByRole('heading', { name: /^Weather/ }).allInnerTexts()).toEqual([
      'Weather in Oslo',
      'Weather in Rome',
      'Weather in Paris',
    ]);
  });

  test('cannot put HTML, a script link or an image on the page, and loses no address', async () => {
    const page = await visit();
    const text = '<b id="bold">x</b> [bad](javascript:alert(1)) ![pic](/pic.png) [help](../help?a=1) **end**';
    await ask(page, `say ${text}`, /^end$/);
    const answer = page.getByRole('article', { name: 'Assistant' });
    expect(await answer.innerText()).toContain('<b id="bold">x</b> bad (javascript:alert(1)) pic (/pic.png) help');
    expect(
      await answer.locator('b, a, img').evaluateAll((all) => all.map((each) => each.getAttribute('href'))),
    ).toEqual(['../help?a=1']);
  });
});

describe('a transfer', () => {
  test('is sent once from two tabs, and going back past it asks first', async () => {
    const page = await visit();
    await ask(page, 'Send $250 to Savings', 'Waiting for you');
    const other = await openIn(page.context(), page.url());
    await Promise.all([page, other].map((tab) => tab.button('Approve').click({ trial: true })));
    await page.picture('approval');
    await Promise.all(
      [page, other].map((tab) =>
        tab.evaluate(() =>
          [...document.querySelectorAll('button')].find(({ textContent }) => textContent === 'Approve')?.click(),
        ),
      ),
    );
    for (const tab of [page, other]) {
      await tab.shows('The money is on its way');
      await tab.isIdle();
    }
    await patiently(() => other.log.innerText()).toBe(await page.log.innerText());

    await page.button('Regenerate').click();
    await page.getByRole('dialog').waitFor();
    await page.picture('going-back');
    await page.button('Cancel').click();
    await page.shows('Sent. Reference');
    await page.button('Regenerate').click();
    await page.button('Go back').click();
    await page.shows('2 / 2');
    await page.button('Previous version').click();
    await page.shows('Sent. Reference');
    await other.shows('1 / 2');
    await expectSameAfterReload(page);
  });

  test('to a new payee is denied with Enter in the reason box', async () => {
    const page = await visit();
    await ask(page, 'Pay $40 to Corner Bakery', 'New payee: Corner Bakery');
    await page.button('Add payee').click();
    await page.getByLabel('Reason for denying').press('Enter');
    await page.getByLabel('Reason for denying').fill('too much');
    await page.keyboard.press('Enter');
    await page.shows('nothing was sent');
    await page.shows('Your reason: too much');
    expect(await page.focused()).toBe('Message');
    await expectSameAfterReload(page);
  });
});

describe('a running answer', () => {
  test('is stopped, marked so after a reload, and goes on with Retry', async () => {
    const page = await visit();
    await page.say('Tell me about clouds');
    await page.shows('Three clouds');
    await page.button('Stop').click();
    await page.shows('You stopped this answer');
    expect(await page.focused()).toBe('Message');
    await expectSameAfterReload(page);
    await page.picture('stopped');
    await page.button('Retry').click();
    await page.shows('bring rain');
  });

  test('is not stopped by a double click on Send, and survives a reload with the draft', async () => {
    const page = await visit();
    await page.box.fill('Tell me about clouds');
    await page.button('Send').dblclick();
    await page.shows('Three clouds');
    await page.box.fill('half a thought');
    await page.reload();
    await page.shows('bring rain');
    expect(await page.box.inputValue()).toBe('half a thought');
    expect(await page.log.locator('article').count()).toBe(2);
  });

  test('queues messages, which can be taken back, and streams in a second tab', async () => {
    const page = await visit();
    const other = await openIn(page.context(), page.url());
    await page.say('Tell me about clouds');
    await page.say('say never');
    await page.say('say second');
    await page.picture('queue');
    await page.button('Take back: say never').dblclick();
    expect(await page.box.inputValue()).toBe('say never');
    await other.shows('Three clouds');
    for (const tab of [page, other]) {
      await tab.shows(/^second$/);
    }
    expect(await page.log.innerText()).not.toContain('never');
  });
});

describe('the page', () => {
  test('lists, renames and deletes chats, which no other visitor can open', async () => {
    const page = await visit();
    const links = () => page.getByRole('navigation').getByRole('listitem').getByRole('link').allInnerTexts();
    await ask(page, 'say one', /^one$/);
    const stranger = await visit(page.url());
    await stranger.getByText('There is no chat here').waitFor();
    await page.getByRole('link', { name: 'New chat' }).click();
    await page.getByText('How can I help?').waitFor();
    await page.isReady();
    await ask(page, 'say two', /^two$/);
    await patiently(links).toEqual(['say two', 'say one']);

    await page.button('Rename say two').click();
    await page.keyboard.type('Second');
    await page.keyboard.press('Enter');
    await patiently(links).toEqual(['Second', 'say one']);
    await page.getByRole('link', { name: 'say one' }).click();
    await page.shows(/^one$/);
    await page.button('Delete say one').click();
    await page.button('Delete').click();
    await page.getByText('How can I help?').waitFor();
    await patiently(links).toEqual(['Second']);
  });

  test('edits a question into a version, and takes a file', async () => {
    const page = await visit();
    await ask(page, 'say one', /^one$/);
    await page.button('Edit').click();
    await page.keyboard.type(' more');
    await page.keyboard.press('Enter');
    await page.shows('2 / 2');
    await page.attach({ name: 'note.txt', mimeType: 'text/plain', buffer: Buffer.from('hello') });
    await page.button('Remove note.txt').waitFor();
    await page.button('Send').click();
    await page.shows('I got your file');
    await expectSameAfterReload(page);
  });

  test('explains a wrong address', async () => {
    const page = await visit('/no/such/page');
    await page.picture('not-found');
    await page.getByRole('link', { name: 'Start a new chat' }).click();
    await page.getByText('How can I help?').waitFor();
  });

  test.each([
    ['dark', '100%'],
    ['light', '200%'],
  ])('fits 320 px, %s with text at %s, and scrolls down to a new message', async (colorScheme, fontSize) => {
    const page = await visit('/', {
      viewport: { width: 320, height: 640 },
      colorScheme,
      hasTouch: true,
      isMobile: true,
    });
    await page.addStyleTag({ content: `html { font-size: ${fontSize} }` });
    const overflow = () =>
      page.evaluate(() =>
        Math.max(
          ...[document.documentElement, document.querySelector('.log')].map((box) => box.scrollWidth - box.clientWidth),
        ),
      );
    expect(await overflow()).toBe(0);
    await page.picture(`phone-${colorScheme}-welcome`);
    await ask(page, 'Tell me about clouds', 'bring rain');
    await page.log.evaluate((log) => log.scrollTo({ top: -log.scrollHeight }));
    await page.picture(`phone-${colorScheme}-table`);
    await ask(page, 'Send $250 to Savings', 'Waiting for you');
    expect(await page.log.evaluate((log) => Math.abs(log.scrollTop))).toBeLessThan(2);
    expect(await overflow()).toBe(0);
    await page.button('Approve').click({ trial: true });
    await page.picture(`phone-${colorScheme}-approval`);
    const sizes = await page
      .locator('button:visible')
      .evaluateAll((all) => all.flatMap((each) => [each.offsetWidth, each.offsetHeight]));
    expect(Math.min(...sizes)).toBeGreaterThanOrEqual(44);

    expect(await page.getByRole('navigation').isVisible()).toBe(false);
    await page.button('Chats').click();
    await page.getByRole('link', { name: 'Tell me about clouds' }).waitFor();
    await page.picture(`phone-${colorScheme}-sidebar`);
    await page.keyboard.press('Escape');
    expect(await page.getByRole('navigation').isVisible()).toBe(false);
  });
});
