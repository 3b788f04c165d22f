// The example's chart, steering, forks, statuses and photos.
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { hold } from '../support/agent';
import { ask, expectSameAfterReload, openIn, patiently, useExample } from './browser';

const { visit } = useExample();
const csv = (buffer) => ({ name: 'Costs.csv', mimeType: 'application/vnd.ms-excel', buffer });

test.each([
  ['commas', Buffer.from('Town,Cost\nMalmö,0.1\n"Oslo, Norway",-3\nMalmö,0.2')],
  [
    'semicolons, a BOM and empty rows',
    Buffer.from('\ufeffTown;Cost\r\nMalmö;0.1\r\n;\r\nOslo, Norway;-3\r\nMalmö; 0.2\r\n\r\n'),
  ],
  ['tabs in UTF-16', Buffer.from('\ufeffTown\tCost\r\nMalmö\t0.1\r\nOslo, Norway\t-3\r\nMalmö\t0.2\r\n', 'utf16le')],
])('a CSV file with %s becomes a chart and a download', async (_, bytes) => {
  const page = await visit();
  await page.attach(csv(bytes));
  await page.button('Remove Costs.csv').waitFor();
  await ask(page, 'What does this say?', 'totals.json');
  expect(await page.getByRole('figure').innerText()).toMatch(/^Cost by Town\s+Malmö\s+0.3\s+Oslo, Norway\s+-3$/);
  const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('totals.json').click()]);
  expect(JSON.parse(await text(await download.createReadStream()))).toEqual({ Malmö: 0.3, 'Oslo, Norway': -3 });
  await expectSameAfterReload(page);
});

test('a CSV file without numbers is refused in words', async () => {
  const page = await visit();
  await page.attach(csv(Buffer.from('Town,Cost\nOslo,lots')));
  await page.button('Remove Costs.csv').waitFor();
  await ask(page, 'Chart it', 'The row of Oslo ends in "lots"');
});

test('a double click on Remove takes one file away', async () => {
  const page = await visit();
  await page.attach(...[1, 2, 3].map((count) => ({ ...csv(Buffer.from('a,1')), name: `${count}.csv` })));
  await page.button('Remove 1.csv').dblclick();
  expect(await page.button(/^Remove/).count()).toBe(2);
});

test('a long job is steered, and the sidebar and the header follow', async () => {
  const page = await visit();
  const other = await openIn(page.context(), '/');
  const badges = () =>
    Promise.all([page.locator('.chat-head .badge'), other.locator('.sidebar .badge')].map((each) => each.innerText()));
  await page.button(/Plan a tour/).click();
  await patiently(badges).toEqual(['Working', 'Working']);
  await page.box.fill('Send $20 to Savings');
  // The step might end before the label is seen.
  const steering = hold();
  await page.route('**/api/chat/steer', (route) => steering().then(() => route.continue()));
  await page.button('Steer').click();
  await Promise.all([steering.reached, page.getByText('After this step').waitFor()]);
  await page.picture('steering');
  steering.release();
  await page.shows('Waiting for you');
  await patiently(badges).toEqual(['Waiting', 'Waiting']);
  await other.picture('sidebar-status');
  expect(await page.log.innerText()).toMatch(/^(?!.*Lisbon).*Steered/s);
  await expectSameAfterReload(page);
});

test('a message that is queued behind a card says so', async () => {
  const page = await visit();
  await page.say('Send $20 to Savings');
  await page.say('say next');
  await page.getByText('Waits for the card above').waitFor();
  await page.picture('behind-card');
  await page.button('Deny').click();
  await page.shows(/^next$/);
});

test('a finished answer is forked with its files, and one that waits is not', async () => {
  const page = await visit();
  await page.button(/Chart this file/).click();
  await page.shows('totals.json');
  await ask(page, 'Send $20 to Savings', 'Waiting for you');
  await page.locator('button:enabled', { hasText: 'Approve' }).waitFor();
  await page.setViewportSize({ width: 1280, height: 850 });
  await page.picture('overview');
  await page.button('Fork').last().click();
  await page.shows('could not be forked');
  await page.button('Fork').first().click();
  await page.getByRole('heading', { name: 'Fork of Chart this file' }).waitFor();
  await page.getByRole('link', { name: 'Fork of Chart this file' }).waitFor();
  expect(await page.log.innerText()).not.toContain('Savings');
  await ask(page, 'Chart it again', 'tokens');
  await patiently(() => page.getByRole('figure').count()).toBe(2);
  await page.picture('fork');
});

test('two photos with the same bytes both arrive, and one opens', async () => {
  const page = await visit();
  const buffer = readFileSync(new URL('../../docs/example.png', import.meta.url));
  await page.attach(...['a.png', 'b.png'].map((name) => ({ name, mimeType: 'image/png', buffer })));
  await page.button('Remove b.png').waitFor();
  await ask(page, 'Look', 'I got 2 files');
  await page.button('a.png').click();
  await page.picture('photo');
  expect((await page.locator('.photo:popover-open img').boundingBox()).width).toBeGreaterThan(600);
});
