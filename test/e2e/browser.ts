import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest';
import { freePort } from '../support/free-port';

export function findBrowser() {
  const names = ['chromium', 'chromium-browser', 'google-chrome', 'chrome.exe'];
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const found = process.env.CHROMIUM_PATH ?? onPath.find(existsSync);
  if (!found) {
    throw new Error('No Chromium on PATH. Install it, or set CHROMIUM_PATH.');
  }
  return found;
}

/** Serves the built example for this file's tests. `visit` opens it as a new visitor. */
export function useExample() {
  let origin;
  let server;
  let browser;
  const chats = mkdtempSync(join(tmpdir(), 'chat-e2e-'));

  async function start(env?) {
    const next = createRequire(import.meta.url).resolve('next/dist/bin/next');
    server = spawn(process.execPath, [next, 'start', '--hostname', 'localhost', '--port', new URL(origin).port], {
      cwd: fileURLToPath(new URL('../../examples/next-chat', import.meta.url)),
      env: { ...process.env, NODE_ENV: 'production', GEMINI_API_KEY: '', DATABASE_URL: '', CHATS_DIR: chats, ...env },
      stdio: 'ignore',
    });
    // A chat's page waits for the database.
    await vi.waitFor(() => fetch(`${origin}/chat/${crypto.randomUUID()}`), { timeout: 60_000, interval: 200 });
  }

  async function kill(signal = 'SIGKILL') {
    const exited = once(server, 'exit');
    if (server.kill(signal)) {
      await exited;
    }
  }

  beforeAll(async () => {
    origin = `http://localhost:${await freePort('localhost')}`;
    [browser] = await Promise.all([chromium.launch({ executablePath: findBrowser() }), start()]);
  });

  afterAll(async () => {
    await browser?.close();
    await kill();
    rmSync(chats, { recursive: true, force: true, maxRetries: 3 });
  });

  async function visit(path = '/', options?) {
    const context = await browser.newContext({ baseURL: origin, ...options });
    const errors = [];
    context.setDefaultTimeout(20_000);
    context.on('weberror', (event) => errors.push(event.error().message));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    return openIn(context, path);
  }

  return { visit, start, kill };
}

/** A page, with what a visitor does on it. */
export async function openIn(context, path) {
  const page = await context.newPage();
  const isReady = () => page.locator('[type=search]:enabled').waitFor({ state: 'attached' });
  await page.goto(path);
  await isReady();
  const log = page.getByRole('log');
  const box = page.getByRole('textbox', { name: 'Message', exact: true });
  const button = (name) => page.getByRole('button', { name, exact: typeof name === 'string' });
  return Object.assign(page, {
    log,
    isReady,
    box,
    button,
    attach: (...files) => page.locator('input[type=file]').setInputFiles(files),
    shows: (text) => log.getByText(text).last().waitFor(),
    isIdle: () => page.locator('.log[aria-busy=false]').waitFor(),
    focused: () => page.evaluate(() => document.activeElement.getAttribute('aria-label')),
    async say(text) {
      await box.fill(text);
      await box.press('Enter');
    },
    /** Saves a screenshot if SCREENSHOTS names a folder. */
    async picture(name) {
      if (process.env.SCREENSHOTS) {
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
      }
    },
  });
}

export const patiently = (read) => expect.poll(read, { timeout: 15_000 });

export async function ask(page, question, answer) {
  await page.say(question);
  await page.shows(answer);
  await page.isIdle();
}

export async function expectSameAfterReload(page) {
  await page.isIdle();
  const before = await page.log.innerText();
  await page.reload();
  await page.isReady();
  await page.isIdle();
  expect(await page.log.innerText()).toBe(before);
}
