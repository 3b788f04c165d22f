import { createElement, startTransition, useState } from 'react';
import { expect, test } from 'vitest';
import { hold } from '../support/agent';
import { until } from '../support/chat';
import { serveChats } from '../support/chat-server';
import { inBrowser, Page } from '../support/react';

inBrowser();

test('words and documents that stream do not restart a transition, such as the way to another chat', async () => {
  const [more, end] = [hold(), hold()];
  const addDocument = () => server.ai.currentSession().addArtifacts([{ name: 'a.md', parts: [{ text: 'Hi' }] }]);
  const server = await serveChats([['One', more, ' two', addDocument, end]]);
  let hasArrived = false;
  let starts = 0;
  let navigate;

  /** Renders row after row until the stream has moved on. Each is slow enough for React to yield after it. */
  function Rows({ isFirst }) {
    starts += Number(isFirst);
    more.release();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6);
    return hasArrived ? createElement('p', null, 'Another chat') : createElement(Rows, { isFirst: false });
  }
  function Router() {
    const [isAway, setIsAway] = useState(false);
    navigate = () => startTransition(() => setIsAway(true));
    return isAway && createElement(Rows, { isFirst: true });
  }
  const page = new Page(server, { onData: () => setTimeout(() => (hasArrived = true)) });
  Object.defineProperty(page, 'tree', { value: createElement('div', null, page.tree, createElement(Router)) });
  await page.mount();
  await page.has({ isLoading: false });
  void page.send('q1');
  await until(() => expect(page.lines).toEqual(['q1One']));

  navigate();
  await until(() => expect(page.lines).toEqual(['q1One twoAnother chat']));
  expect([starts, page.chat.artifacts.length]).toEqual([1, 1]);
  end.release();
});
