import { describe, expect, test } from 'vitest';
import { genkitBeta, linesOf, request, require, serveAgent } from '../support/agent';
import { chatWith, expectRestoreToEqualScreen, outline, reload } from '../support/chat';
import { fetchOf, modelFrame, resultFrame, serve, textFrame, toolFrame } from '../support/http';

const image = { media: { url: 'data:image/png;base64,AAAA' } };
const chatOver = (...reads) => chatWith({ url: '/agent' }, { fetch: fetchOf(reads) }).say('hi');
const resultWith = (...content) => resultFrame({ message: { role: 'model', content } });
const sourcesOn = (chat) => chat.lastMessage.parts.filter(({ type }) => type.startsWith('source-'));

describe('nothing is dropped, live or after a reload', () => {
  test("a multipart tool's image and sources", async () => {
    const sources = [{ url: 'https://example.com/a', title: 'A' }, { title: 'Handbook' }, {}];
    const moreTools = (ai) => [
      ai.defineTool({ name: 'chart', description: 'chart', multipart: true }, async () => ({
        output: 1,
        content: [{ text: 'for the model' }, image],
        metadata: { sources },
      })),
    ];
    const server = await serveAgent([request('chart', {}), 'There.'], { moreTools });
    const chat = await chatWith(server).say('go');
    expect(outline(chat.lastMessage)).toEqual([
      'chart {} → 1',
      'file image/png',
      'source-url A',
      'source-document Handbook',
      'text There.',
    ]);
    await expectRestoreToEqualScreen(server, chat);
  });

  test("a model message's metadata", async () => {
    async function rate(modelRequest, next) {
      const response = await next(modelRequest);
      return { ...response, message: { ...response.message, metadata: { confidence: 0.9, genkit: 'theirs' } } };
    }
    const server = await serveAgent(['ok'], { use: [rate] });
    const chat = await chatWith(server).say('go');
    expect(chat.lastMessage.metadata).toMatchObject({ confidence: 0.9, genkit: { finished: true } });
    await expectRestoreToEqualScreen(server, chat);
  });

  test("the app's greeting, which the model does not see, also after a regenerate", async () => {
    const server = await serveAgent(['a1', 'a2', 'b2']);
    const messages = [{ id: 'hello', role: 'assistant', parts: [{ type: 'text', text: 'Welcome!' }] }];
    const chat = await reload(server, await chatWith(server, {}, { messages }).say('q1', 'q2'));
    await chat.regenerate();
    expect(chat.messages[0]).toEqual(messages[0]);
    expect(linesOf(server.prompts[0])).toEqual(['user: q1']);
    await expectRestoreToEqualScreen(server, chat);
  });

  test('two signed reasoning blocks in a row', async () => {
    const signed = (reasoning, signature) => ({ reasoning, metadata: { signature } });
    const server = await serveAgent([[signed('First', 'a'), signed('Second', 'b'), 'ok']]);
    const chat = await chatWith(server).say('go');
    expect(chat.lastMessage.parts.filter(({ type }) => type === 'reasoning')).toMatchObject([
      { text: 'First', providerMetadata: { genkit: { signature: 'a' } } },
      { text: 'Second', providerMetadata: { genkit: { signature: 'b' } } },
    ]);
    await expectRestoreToEqualScreen(server, chat);
  });

  test("a custom agent's message and artifacts, which only its result has", async () => {
    const drafts = [];
    const config = { name: 'custom', store: new genkitBeta.InMemorySessionStore() };
    const agent = genkitBeta.genkit({}).defineCustomAgent(config, async (session) => {
      await session.run(async () => {});
      drafts.push({ name: `draft ${drafts.length}`, parts: [{ text: 'text' }] });
      return {
        message: { role: 'model', content: [{ reasoning: 'Hm' }, { text: 'Done.' }, image] },
        artifacts: drafts,
      };
    });
    const express = require('express');
    const server = await serve(express().use(express.json(), require('@genkit-ai/express').expressHandler(agent)));
    const chat = await chatWith(server).say('one', 'two');
    expect(outline(chat.lastMessage)).toEqual(['reasoning Hm', 'text Done.', 'file image/png']);
    expect(chat.dataOf('data-artifact').map(({ name }) => name)).toEqual(['draft 0', 'draft 1']);
  });
});

test('the result adds the text and the files that were not streamed, and no others', async () => {
  const chat = await chatOver(
    modelFrame(image),
    textFrame('One t'),
    resultWith(image, { text: 'One' }, { text: ' two' }, { data: 1 }),
  );
  expect(outline(chat.lastMessage)).toEqual(['file image/png', 'text One two', 'data-genkit {"data":1}']);
});

describe('what clientTransform.chunk hides does not come back from the result', () => {
  const changing = (change) => ({
    clientTransform: {
      chunk: ({ modelChunk, ...rest }) => ({
        ...rest,
        modelChunk: modelChunk && { ...modelChunk, content: modelChunk.content.flatMap(change) },
      }),
    },
  });

  test.each([
    ['text', 'ok', ['text ok']],
    ['a file', image, ['file image/png']],
    ['an interrupt', request('question', {}), ['question {} → input-available']],
  ])('reasoning beside %s', async (_, part, shown) => {
    const server = await serveAgent(
      [[{ reasoning: 'secret' }, part]],
      changing((each) => (each.reasoning ? [] : each)),
    );
    expect(outline((await chatWith(server).say('go')).lastMessage)).toEqual(shown);
  });

  test('text that it masks', async () => {
    const server = await serveAgent(
      [['The PIN is ', '123456']],
      changing(({ text }) => ({ text: text.replace(/\d+/, '*') })),
    );
    expect((await chatWith(server).say('go')).answer).toBe('The PIN is *');
  });
});

describe('only a web address becomes a link', () => {
  const unsafe = [
    'javascript:alert(1)//https://a',
    ' javascript:alert(1)',
    'data:text/html,x',
    'file:///a',
    'httpx://a',
    '//a',
    7,
  ];
  const safe = ['http://example.com', 'HTTPS://example.com'];
  const entries = [...unsafe, ...safe].map((url) => ({ url }));

  test.each([
    ["a tool's sources", toolFrame({ toolResponse: { name: 'find' }, metadata: { sources: entries } })],
    ['citations', modelFrame({ text: 'So', metadata: { citations: entries } })],
    ['web results', modelFrame({ text: '{}', metadata: { anthropicServerToolResult: { content: entries } } })],
  ])('in %s', async (_, frame) => {
    expect(sourcesOn(await chatOver(frame, resultFrame())).map(({ url }) => url)).toEqual(safe);
  });
});

test('a cited document is listed once, with its type and a title', async () => {
  const citations = [
    { type: 'page_location', documentIndex: 0, documentTitle: 'Terms' },
    { type: 'char_location', documentIndex: 1 },
  ];
  const cited = modelFrame({ text: 'So', metadata: { citations } });
  expect(sourcesOn(await chatOver(cited, cited, resultFrame()))).toMatchObject([
    { title: 'Terms', mediaType: 'application/pdf' },
    { title: 'Document 2', mediaType: 'text/plain' },
  ]);
});
