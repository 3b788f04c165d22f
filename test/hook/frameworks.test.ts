// The recipes of docs/frameworks.md, on the real frameworks.
import { readFileSync } from 'node:fs';
import { createElement } from 'react';
import { compile, compileModule } from 'svelte/compiler';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { hold, linesOf, request } from '../support/agent';
import { MemoryStorage, textOf, transportTo, until } from '../support/chat';
import { newTab, serveChats } from '../support/chat-server';
import { inBrowser } from '../support/react';
import { importFromDocs, snippetsOf } from '../support/snippets';

const PAGE = 'docs/frameworks.md';

inBrowser();
beforeAll(() => {
  for (const name of ['Node', 'Element', 'SVGElement', 'Text', 'Comment', 'HTMLMediaElement']) {
    vi.stubGlobal(name, window[name]);
  }
});

/** Each framework bundled for a browser, with the SDK that its `Chat` was built on. */
const forBrowser = { packages: undefined, external: ['genkit-chat-transport'], conditions: ['browser', 'svelte'] };

function withSvelte(builder) {
  const component = snippetsOf(PAGE).find(({ language }) => language === 'svelte').code;
  builder.onResolve({ filter: /^component$/ }, () => ({ path: 'component', namespace: 'svelte' }));
  builder.onLoad({ filter: /./, namespace: 'svelte' }, () => ({
    contents: compile(component, {}).js.code,
    resolveDir: '.',
  }));
  builder.onLoad({ filter: /\.svelte\.js$/ }, ({ path }) => ({
    contents: compileModule(readFileSync(path, 'utf8'), {}).js.code,
  }));
}

const VUE_APP = `
  import { createApp, h } from 'vue';
  import { useGenkitChat } from '@/lib/use-genkit-chat';
  export function render(target, props) {
    const app = createApp({ setup() {
      const { genkitChat, state } = useGenkitChat(props);
      return () => [
        ...genkitChat.chat.messages.map(({ parts }) => h('p', parts.map((part) => part.text ?? '').join(''))),
        h('button', { disabled: state.value.isLoading, onClick: () => genkitChat.sendMessage({ text: 'Hello' }) }),
      ];
    } });
    app.mount(target);
    return () => app.unmount();
  }`;
const SVELTE_APP = `
  import { mount, unmount } from 'svelte';
  import Component from 'component';
  export function render(target, props) {
    const app = mount(Component, { target, props });
    return () => unmount(app);
  }`;

test.each([
  ['Vue', VUE_APP, []],
  ['Svelte', SVELTE_APP, [{ name: 'svelte', setup: withSvelte }]],
])('%s loads a chat, streams an answer, queues a message and joins a turn again', async (_, app, plugins) => {
  const { render } = await importFromDocs(PAGE, app, {}, { ...forBrowser, plugins });
  const pause = hold();
  const server = await serveChats(['a1', ['One', pause, ' two'], 'Queued.']);
  const props = {
    id: (await newTab(server).say('q1')).id,
    transport: transportTo(server, { storage: new MemoryStorage() }),
  };
  const target = document.body.appendChild(document.createElement('div'));
  const shows = (...lines) =>
    until(() => expect([...target.querySelectorAll('p')].map((line) => line.textContent)).toEqual(lines));

  const leave = render(target, props);
  await shows('q1', 'a1');
  await until(() => expect(target.querySelector('button').disabled).toBe(false));
  target.querySelector('button').click();
  await shows('q1', 'a1', 'Hello', 'One');
  target.querySelector('button').click();
  await leave();
  onTestFinished(render(target, props));
  await shows('q1', 'a1', 'Hello', 'One');
  pause.release();
  await shows('q1', 'a1', 'Hello', 'One two', 'Hello', 'Queued.');
});

test('assistant-ui edits, regenerates and approves', async () => {
  const contents = "export * from '@/components/assistant'; export { useAssistantRuntime } from '@assistant-ui/react'";
  const { Assistant, useAssistantRuntime } = await importFromDocs(PAGE, contents);
  const server = await serveChats(['a1', 'a2', 'a3', request('pay', { sum: 5 }), 'Paid.']);
  const id = crypto.randomUUID();
  const transport = transportTo(server, { needsApproval: ['pay'], storage: new MemoryStorage() });
  const ui = {};
  function Probe() {
    ui.thread = useAssistantRuntime().thread;
    return null;
  }
  const root = (await import('react-dom/client')).createRoot(document.createElement('div'));
  root.render(createElement(Assistant, { id, transport }, createElement(Probe)));
  onTestFinished(() => root.unmount());
  const endsWith = (...lines) =>
    until(() => {
      const { messages, isRunning } = ui.thread.getState();
      expect([messages.map(({ content }) => textOf({ parts: content })), isRunning]).toEqual([lines, false]);
    });

  await endsWith();
  ui.thread.append('secret');
  await endsWith('secret', 'a1');
  const { composer } = ui.thread.getMessageByIndex(0);
  composer.beginEdit();
  composer.setText('edited');
  composer.send();
  await endsWith('edited', 'a2');
  ui.thread.getMessageByIndex(1).reload();
  await endsWith('edited', 'a3');
  expect(server.prompts.slice(1).map(linesOf)).toEqual([['user: edited'], ['user: edited']]);

  ui.thread.append('pay');
  await endsWith('edited', 'a3', 'pay', '');
  ui.thread.getMessageByIndex(3).getMessagePartByIndex(0).respondToToolApproval({ approved: true });
  await endsWith('edited', 'a3', 'pay', 'Paid.');
  expect(server.ran()).toEqual(['pay']);
});
