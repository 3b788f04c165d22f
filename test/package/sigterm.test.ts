// Real processes on the built package. MORE_RUNTIMES lists further commands, such as "bun,deno run -A".
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { genkitBeta, tempFolder } from '../support/agent';

const RUNTIMES = [process.execPath, ...(process.env.MORE_RUNTIMES?.split(',') ?? [])];
const until = (check) => vi.waitFor(check, { timeout: 30_000 });

async function start(runtime) {
  const [command, ...args] = runtime === process.execPath ? [runtime] : runtime.split(' ');
  const env = { ...process.env, FOLDER: tempFolder() };
  const child = spawn(command, [...args, join(import.meta.dirname, 'sigterm-server.mjs')], { env });
  onTestFinished(() => void child.kill('SIGKILL'));
  const server = { child, output: '', ended: once(child, 'close'), store: new genkitBeta.FileSessionStore(env.FOLDER) };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (data) => (server.output += data));
  }
  await until(() => expect(server.output).toMatch(/port \d+/));
  const ask = (sessionId, data = { message: { role: 'user', content: [{ text: 'A story' }] } }) =>
    fetch(`http://127.0.0.1:${/port (\d+)/.exec(server.output)[1]}/agent`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', accept: 'text/event-stream' },
      body: JSON.stringify({ data, init: { sessionId } }),
    });
  return Object.assign(server, { ask });
}

describe.each(RUNTIMES)('on %s', (runtime) => {
  test('SIGTERM waits for a running turn, and then reaches the other listeners', async () => {
    const server = await start(runtime);
    const sessionId = crypto.randomUUID();
    const reader = (await server.ask(sessionId)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let text = ''; !text.includes('Once'); ) {
      text += (await reader.read()).value;
    }
    server.child.kill('SIGTERM');
    // A turn with no message gets a 400, until the drain has begun.
    await until(async () => expect((await server.ask(crypto.randomUUID(), {})).status).toBe(503));
    expect(server.output).not.toContain('listener');

    server.child.stdin.end();
    await server.ended;
    const { status, state } = await server.store.getSnapshot({ sessionId });
    expect([status, state.messages[1].content]).toEqual(['completed', [{ text: 'Once upon a time.' }]]);
    // Bun cannot take off a listener that is being held back.
    const heard = runtime === 'bun' ? ['removed listener', 'late listener'] : ['late listener'];
    expect(server.output.match(/\w+ listener/g)).toEqual(heard);
  });

  test('SIGTERM ends a process that has no turn', async () => {
    const server = await start(runtime);
    server.child.kill('SIGTERM');
    expect(await server.ended).toEqual([0, null]);
  });
});
