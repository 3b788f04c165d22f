import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { EdgeVM } from '@edge-runtime/vm';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { bundle } from '../../bench/bundle.mjs';
import { request, serveAgent } from '../support/agent';
import { root } from './typecheck';

const [ROOT, CLIENT] = ['genkit-chat-transport', 'genkit-chat-transport/client'];
const BOTH = ['GenkitChatError', 'getInterrupt', 'mapGenkitMessageToUI', 'messagesFromSnapshot', 'restartInterrupt'];
const EXPORTS = {
  [CLIENT]: [...BOTH, 'GenkitChat', 'GenkitChatTransport'],
  [`${ROOT}/server`]: ['compactHistory', 'createChatServer'],
  [`${ROOT}/postgres`]: ['postgresStore'],
  [`${ROOT}/react`]: ['useGenkitChat'],
  [ROOT]: [
    ...BOTH,
    ...['mapUIMessageToGenkit', 'mapUIPartToGenkit', 'extractResolvedToolResults', 'currentTurnResolvedTools'],
    ...['findLastUserMessage', 'findLastNonEmptyUserMessage'],
    ...['completeToolCalls', 'rewindable', 'toGenerateOptions', 'toUIMessageStream'],
  ],
};

const inNode = (script) => JSON.parse(execFileSync(process.execPath, ['-e', script], { cwd: root, encoding: 'utf8' }));

test.each(Object.entries(EXPORTS))('%s has exactly its names, in both module formats', (entry, names) => {
  const script = `import('${entry}').then((esm) => console.log(JSON.stringify([esm, require('${entry}')].map((all) => Object.keys(all).sort()))))`;
  expect(inNode(script)).toEqual([names.toSorted(), names.toSorted()]);
});

test("the hook's module is marked for the client", () => {
  expect(readFileSync(join(root, 'dist/react/use-genkit-chat.js'), 'utf8')).toMatch(/^"use client"/);
});

test('an error is recognised across entries and formats', () => {
  const script = `import('${CLIENT}').then(({ GenkitChatError }) => {
    try { require('${ROOT}').toGenerateOptions([]) } catch (error) { console.log(error instanceof GenkitChatError) }
  })`;
  expect(inNode(script)).toBe(true);
});

test('the transport, with its dependencies, is at most 34 kB gzipped', async () => {
  expect((await bundle('{ GenkitChatTransport }', CLIENT)).kilobytes).toBeLessThanOrEqual(34);
});

test.each([
  ['mapUIMessageToGenkit', ROOT, 1.5],
  // It checks a message's parts by their schema.
  ['mapGenkitMessageToUI', CLIENT, 3.5],
  ['restartInterrupt', CLIENT, 1.5],
])('importing only %s brings in neither the transport nor its parser', async (name, entry, ceiling) => {
  const { code, kilobytes } = await bundle(`{ ${name} }`, entry);
  expect(code).not.toMatch(/x-genkit-stream-id|maxBufferSize/);
  expect(kilobytes).toBeLessThan(ceiling);
});

test('both entries run in an edge runtime, without crypto.randomUUID', async () => {
  const server = await serveAgent([request('identity', {}), 'From the edge.']);
  const { outputFiles, metafile } = await build({
    stdin: { contents: `export * from '${ROOT}'; export { GenkitChatTransport } from '${CLIENT}'`, resolveDir: root },
    bundle: true,
    globalName: 'library',
    metafile: true,
    write: false,
  });
  const packages = Object.keys(metafile.inputs).flatMap((file) => /node_modules\/([^/]+)/.exec(file)?.[1] ?? []);
  expect(new Set(packages)).toEqual(new Set(['eventsource-parser', 'valibot']));

  const edge = new EdgeVM();
  const plainHttp = 'const crypto = { getRandomValues: (array) => globalThis.crypto.getRandomValues(array) };';
  const texts = await edge.evaluate(`(async () => {
    ${plainHttp}
    ${outputFiles[0].text}
    const transport = new library.GenkitChatTransport({ url: '${server.url}' });
    const chatId = '${crypto.randomUUID()}';
    const messages = [{ id: 'q', role: 'user', parts: [{ type: 'text', text: 'hi' }] }];
    const flow = { stream: (async function* () { yield 'A flow.' })(), output: Promise.resolve() };
    const texts = [];
    for (const stream of [await transport.sendMessages({ trigger: 'submit-message', chatId, messages }), library.toUIMessageStream(flow)]) {
      for await (const chunk of stream) texts.push(chunk.delta ?? chunk.errorText);
    }
    texts.push((await transport.loadChat(chatId)).messages[1].parts.at(-1).text);
    return texts.filter(Boolean).join(' ');
  })()`);
  expect(texts).toBe('From the edge. A flow. From the edge.');
});
