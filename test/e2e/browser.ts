import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest';

function findBrowser() {
  const names = ['chromium', 'chromium-browser', 'google-chrome', 'chrome.exe'];
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const found = process.env.CHROMIUM_PATH ?? onPath.find(existsSync);
  if (!found) {
    throw new Error('No Chromium on PATH. Install it, or set CHROMIUM_PATH.');
  }
  return found;
}

async function freePort() {
  const probe = createServer().listen(0, 'localhost');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

/** Serves the built example for this file's tests, and gives a function that opens it as a new visitor. */
export function useExample() {
  let origin;
  let server;
  let browser;
  const chats = mkdtempSync(join(tmpdir(), 'chat-e2e-'));

  beforeAll(async () => {
    const port = await freePort();
    origin = `http://localhost:${port}`;
    const next = createRequire(import.meta.url).resolve('next/dist/bin/next');
    server = spawn(process.execPath, [next, 'start', '--hostname', 'localhost', '--port', port], {
      cwd: fileURLToPath(new URL('../../examples/next-chat', import.meta.url)),
      env: { ...process.env, NODE_ENV: 'production', GEMINI_API_KEY: '', CHATS_DIR: chats },
      stdio: 'ignore',
    });
    browser = await chromium.launch({ executablePath: findBrowser() });
    await vi.waitFor(() => fetch(origin, { redirect: 'manual' }), { timeout: 60_000, interval: 200 });
  });

  afterAll(async () => {
    await browser?.close();
    server?.kill('SIGKILL');
    rmSync(chats, { recursive: true, force: true, maxRetries: 3 });
  });

  return async function visit(path, options?) {
    const context = await browser.newContext({ baseURL: origin, ...options });
    const page = await context.newPage();
    const errors = [];
    page.on('pageerror', (error) => errors.push(error.message));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    await page.goto(path, { waitUntil: 'networkidle' });
    return page;
  };
}
