// The manual's app with Vite and Hono, built and run as it is printed.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freePort } from '../support/free-port';
import { snippetsOf } from '../support/snippets';
import { findBrowser, patiently } from './browser';

const root = fileURLToPath(new URL('../..', import.meta.url));
const COPIED = /^(lib\/(ai|store|chats|tools|agent|scripted-model)\.ts|components\/chat\.tsx)$/;

/** Inside the project, so that its imports resolve. */
function writeApp() {
  const folder = join(root, 'test/.recipes/vite');
  rmSync(folder, { recursive: true, force: true });
  const copied = ['docs/getting-started.md', 'docs/testing.md']
    .flatMap(snippetsOf)
    .filter(({ file }) => COPIED.test(file));
  for (const { file, code } of [...copied, ...snippetsOf('docs/vite.md').filter(({ file }) => file)]) {
    const withModel = () =>
      `import { scriptedModel } from '@/lib/scripted-model';\n${code.replace('  system:', '  model: scriptedModel,\n$&')}`;
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), file === 'lib/agent.ts' ? withModel() : code);
  }
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

test('it type-checks, builds, signs in with a token, shows a picture and keeps an approval', {
  timeout: 180_000,
}, async () => {
  const cwd = writeApp();
  execFileSync(join(root, 'node_modules/.bin/tsc'), { cwd, stdio: 'inherit' });
  execFileSync(join(root, 'node_modules/.bin/vite'), ['build', '--logLevel', 'error'], { cwd, stdio: 'inherit' });
  const PORT = String(await freePort('localhost'));
  const env = { ...process.env, PORT, AUTH_SECRET: crypto.randomUUID(), GEMINI_API_KEY: '', DATABASE_URL: '' };
  const server = spawn(process.execPath, ['--import', 'tsx', 'server.ts'], { cwd, env, stdio: 'inherit' });
  const exited = once(server, 'exit');
  onTestFinished(() => server.kill('SIGKILL') && exited);
  const browser = await chromium.launch({ executablePath: findBrowser() });
  onTestFinished(() => browser.close());
  await vi.waitFor(() => fetch(`http://localhost:${PORT}`), { timeout: 60_000, interval: 200 });

  const page = await browser.newPage();
  await page.goto(`http://localhost:${PORT}`);
  await page.getByPlaceholder('Say something').fill('Send $20');
  const buffer = readFileSync(join(root, 'docs/example.png'));
  await page.locator('[type=file]').setInputFiles({ name: 'a.png', mimeType: 'image/png', buffer });
  await page.getByRole('button', { name: 'Send' }).click();
  await page.getByRole('button', { name: 'Approve' }).waitFor();
  await page.reload();
  await page.getByRole('button', { name: 'Approve' }).click();
  await page.getByText('That is settled.').waitFor();
  expect(await page.locator('main').innerText()).toContain('Sent $20');
  await patiently(() => page.getByAltText('a.png').evaluate((image) => image.naturalWidth)).toBeGreaterThan(0);

  const stranger = await browser.newPage();
  await stranger.goto(page.url());
  await stranger.getByText('You cannot open this chat').waitFor();
});
