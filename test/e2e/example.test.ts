import { expect, test } from 'vitest';
import { useExample } from './browser';

const visit = useExample();

const press = (page, name) => page.getByRole('button', { name, exact: true }).last().click();
const card = (page, phase) => page.locator(`.card[data-phase=${phase}]`).last();
const roles = (page) => page.locator('article').evaluateAll((all) => all.map(({ className }) => className));
const thread = (page) => page.getByRole('log').innerText();
const reload = (page) => page.reload({ waitUntil: 'networkidle' });

async function type(page, text) {
  await page.getByLabel('Message', { exact: true }).fill(text);
  await page.keyboard.press('Enter');
}

async function answered(page, text) {
  await page.locator('.answer').getByText(text).last().waitFor();
  await page.locator('[role=log][aria-busy=false]').waitFor();
}

async function expectReloadToChangeNothing(page) {
  const before = await thread(page);
  await reload(page);
  expect(await thread(page)).toBe(before);
}

test('the weather card goes from a skeleton through progress to its result', async () => {
  const page = await visit('/');
  expect(await page.locator('header').innerText()).toContain('scripted model');
  await press(page, "What's the weather in Lisbon?");
  await card(page, 'preparing').locator('.skeleton').waitFor();
  await card(page, 'running').getByText('Reading its sensors').waitFor();
  await answered(page, 'right now');
  expect(await card(page, 'done').innerText()).toMatch(/Weather in Lisbon.*\d+ °C/s);
  expect(await roles(page)).toEqual(['question', 'answer']);
  await expectReloadToChangeNothing(page);
});

test("a client tool reads the browser's time zone", async () => {
  const page = await visit('/weather', { timezoneId: 'Asia/Kathmandu' });
  await press(page, 'What time is it here?');
  await answered(page, 'where you are');
  expect(await card(page, 'done').innerText()).toMatch(/Asia\/Kath?mandu/);
});

test('an open approval survives a reload, and approving sends the money', async () => {
  const page = await visit('/banking');
  await press(page, 'Send $250 to Savings');
  await answered(page, 'waiting for you');
  await expectReloadToChangeNothing(page);
  await press(page, 'Approve');
  await answered(page, 'on its way');
  expect(await roles(page)).toEqual(['question', 'answer']);
  await expectReloadToChangeNothing(page);
});

test('a new payee is approved, and the transfer then denied with a reason', async () => {
  const page = await visit('/banking');
  await press(page, 'Pay $40 to Corner Bakery');
  await press(page, 'Approve');
  await page.getByLabel('Reason for denying').fill('Wrong amount');
  await press(page, 'Deny');
  await answered(page, 'You said: “Wrong amount”');
  expect(await card(page, 'denied').innerText()).toContain('Wrong amount');
  expect(await roles(page)).toEqual(['question', 'answer']);
  await expectReloadToChangeNothing(page);
});

test('the exchange rate is restarted, after a transfer was typed past', async () => {
  const page = await visit('/banking');
  await type(page, 'Send 5 to Savings');
  await answered(page, 'waiting for you');
  await type(page, 'What is the rate from USD to EUR?');
  await press(page, 'Get the rate');
  await answered(page, 'The rate is');
  expect(await card(page, 'done').innerText()).toContain('1 USD = 0.92 EUR');
  expect(await card(page, 'skipped').count()).toBe(1);
  expect(await roles(page)).toEqual(['question', 'answer', 'question', 'answer']);
  await expectReloadToChangeNothing(page);
});

test('a reload mid-answer brings back the question and streams the rest', async () => {
  const page = await visit('/weather');
  await press(page, 'Tell me about clouds');
  await page.getByText('A cloud forms').waitFor();
  await page.reload();
  await page.getByRole('button', { name: 'Stop' }).waitFor();
  await answered(page, 'bring rain.');
  expect(await roles(page)).toEqual(['question', 'answer']);
  expect(await page.locator('table').count()).toBe(1);
  await expectReloadToChangeNothing(page);
});

test('an edit and a regenerate replace what followed, after a reload too', async () => {
  const page = await visit('/weather');
  await type(page, 'hello');
  await answered(page, 'Name a city');
  await type(page, 'what time is it');
  await answered(page, 'where you are');
  await page.getByRole('button', { name: 'Edit' }).first().click();
  await page.getByLabel('Edited message').fill('weather in Oslo');
  await page.keyboard.press('Enter');
  await answered(page, 'right now');
  await expectReloadToChangeNothing(page);
  await press(page, 'Regenerate');
  await card(page, 'running').waitFor();
  await answered(page, 'right now');
  await expectReloadToChangeNothing(page);
  expect(await roles(page)).toEqual(['question', 'answer']);
  expect(await thread(page)).toEqual(expect.not.stringContaining('hello'));
});

test('an error is shown and retried, and Escape stops an answer', async () => {
  const page = await visit('/weather');
  await press(page, 'Simulate an outage');
  expect(await page.locator('.failed').innerText()).toContain('The model is overloaded.');
  await press(page, 'Retry');
  await answered(page, 'The retry went through');
  await type(page, 'clouds');
  await page.getByText('A cloud forms').waitFor();
  await page.keyboard.press('Escape');
  await answered(page, 'A cloud forms');
  expect(await thread(page)).not.toContain('bring rain');
});

test("text stays text, at a phone's width", async () => {
  const page = await visit('/banking', { viewport: { width: 360, height: 640 } });
  const markup = `<img src=x onerror=alert(1)> ![a](/a.png) [b](javascript:alert(1)) ${'w'.repeat(80)}`;
  await type(page, 'Send 5 to Savings');
  await page.getByLabel('Reason for denying').fill(markup);
  await press(page, 'Deny');
  await answered(page, 'You said');
  expect(await page.locator('main img, main a[href^=javascript]').count()).toBe(0);
  expect(await page.locator('.scroller').evaluate((box) => box.scrollWidth)).toBeLessThanOrEqual(360);
});

test("one visitor cannot read or change another's chat", async () => {
  const owner = await visit('/weather');
  await type(owner, 'my secret');
  await answered(owner, 'Name a city');
  const other = await visit(owner.url());
  expect(await roles(other)).toEqual([]);
  const data = { data: { sessionId: owner.url().split('/').at(-1) } };
  const statuses = [owner, other].map(async (page) =>
    (await page.request.post('/api/weather/getSnapshot', { data })).status(),
  );
  expect(await Promise.all(statuses)).toEqual([200, 404]);
  await type(other, 'intruding');
  await answered(other, 'Name a city');
  await expectReloadToChangeNothing(owner);
  await owner.getByRole('link', { name: 'New chat' }).click();
  await owner.getByText('Ask about the weather').waitFor();
});
