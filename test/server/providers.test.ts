import { describe, expect, test } from 'vitest';
import { require } from '../support/agent';
import { outline } from '../support/chat';
import { expectReloadToMatch, genkitOf, picture } from '../support/chat-requests';
import { newTab, serveChats } from '../support/chat-server';
import { agentOn, anthropic, gemini, openAi, SILENCE } from '../support/vendors';

const serveOn = (vendors, options?) => serveChats([], { agent: agentOn(...vendors), ...options });

test("Genkit's Gemini plugin gets its signature back, and each of two calls its own answer", async () => {
  const call = (n) => ({ functionCall: { name: 'question', args: { n } } });
  const vendor = await gemini([
    [{ text: 'Hm.', thought: true }, { text: 'Two things.' }, { ...call(1), thoughtSignature: 'sig' }, call(2)],
    [{ text: 'Than' }, { text: 'ks.' }],
  ]);
  const server = await serveOn([vendor]);
  const tab = await newTab(server).say('ask me');
  await tab.respond(tab.cards[1], { output: 'second' });
  await tab.respond(tab.cards[0], { output: 'first' });
  const [, model, results] = vendor.bodies[1].contents;
  expect(model.parts.find(({ functionCall }) => functionCall)).toEqual({ ...call(1), thoughtSignature: 'sig' });
  expect(results.parts.map(({ functionResponse }) => functionResponse.response.content)).toEqual(['first', 'second']);
  expect(tab.answer).toBe('Two things.Thanks.');
  await expectReloadToMatch(server, tab);
});

test("Genkit's Anthropic plugin shows a call's real input, and its tokens count", async () => {
  const vendor = await anthropic([
    [{ text: 'Let me see.' }, { id: 'toolu_1', name: 'forecast', input: { city: 'Rome' } }],
    [{ text: 'Warm.' }],
  ]);
  const server = await serveOn([vendor]);
  const tab = await newTab(server).say('weather');
  expect(outline(tab.lastMessage)[1]).toBe('forecast {"city":"Rome"} → {"city":"Rome","degrees":4}');
  expect(vendor.bodies[1].messages[2].content[0].tool_use_id).toBe('toolu_1');
  expect(genkitOf(tab).usage).toMatchObject({ inputTokens: 2, outputTokens: 2 });
  await expectReloadToMatch(server, tab);
});

const signed = (functionCall) => ({ functionCall, thoughtSignature: 'sig' });

async function stopAt(tab, question, shown) {
  const turn = tab.say(question);
  await tab.shows(shown);
  await tab.via.stop(tab.id);
  await turn;
}

test.each([
  ['Gemini', gemini, signed({ name: 'identity' })],
  ['Claude', anthropic, { id: 'a', name: 'identity', input: {} }],
  ['OpenAI', openAi, { id: 'a', name: 'identity', input: '' }],
])('on %s, the chat goes on after a call without arguments whose tool returns nothing', async (_, start, call) => {
  const vendor = await start([[call], [{ text: 'Done.' }], [{ text: 'Bye.' }]]);
  const tab = await newTab(await serveOn([vendor])).say('go', 'thanks');
  expect([tab.lines.at(1), tab.answer, vendor.faults]).toEqual(['assistant: Done.', 'Bye.', []]);
});

describe('Claude', () => {
  const citation = {
    type: 'char_location',
    cited_text: 'a',
    document_index: 0,
    start_char_index: 0,
    end_char_index: 1,
  };

  test('takes a history with empty thinking, blank text, and a Stop among citations', async () => {
    const vendor = await anthropic([
      [{ thinking: '' }, { text: '\n' }, { id: 'a', name: 'identity', input: {} }],
      [{ text: 'Grass' }, { text: ' ' }, { text: 'is green', citations: [citation, citation] }, SILENCE],
      [{ text: 'Bye.' }],
    ]);
    const tab = newTab(await serveOn([vendor]));
    await stopAt(tab, 'look', '\nGrass is green');
    expect([(await tab.say('thanks')).answer, vendor.faults]).toEqual(['Bye.', []]);
    expect(vendor.bodies[2].messages[3].content.map(({ text }) => text).join('')).toBe('Grass is green');
  });

  test('gets its thinking back after Stop, going on and a new message', async () => {
    const vendor = await anthropic([
      [{ text: 'Once' }, SILENCE],
      [{ thinking: 'Where was I?' }, { text: ' more.' }],
      [{ text: 'Bye.' }],
    ]);
    const tab = newTab(await serveOn([vendor]));
    await stopAt(tab, 'story', 'Once');
    await tab.sendMessage();
    expect([(await tab.say('thanks')).answer, vendor.faults]).toEqual(['Bye.', []]);
    expect(vendor.lastBody()).toContain('Where was I?');
  });

  test('loses only the thinking that was signed over a file which is left out', async () => {
    const vendor = await anthropic(
      ['Before', 'Over', 'After', 'Last'].map((thinking) => [{ thinking }, { text: 'Yes.' }]),
    );
    const tab = await newTab(await serveOn([vendor])).say('hi');
    await tab.sendMessage({ text: 'look', files: [picture] });
    vendor.refuses = (body) => body.includes('image/png');
    expect([(await tab.say('and?', 'thanks')).error, vendor.faults]).toEqual([undefined, []]);
    expect(vendor.lastBody().match(/Before|Over|After/g)).toEqual(['Before', 'After']);
  });

  test('goes on after a file that its plugin cannot send, and a data part', async () => {
    const vendor = await anthropic([[{ text: 'Fine.' }]]);
    const tab = newTab(await serveOn([vendor]));
    await tab.sendMessage({
      files: [{ ...picture, mediaType: 'application/zip', url: 'data:application/zip;base64,AAAA' }],
    });
    expect(tab.status).toBe('error');
    await tab.sendMessage({ parts: [{ type: 'data-genkit', data: { data: { ticket: 7 } } }] });
    expect([tab.answer, vendor.lastBody()]).toEqual(['Fine.', expect.stringContaining('ticket')]);
  });

  test('counts the tokens of its cache', async () => {
    const tab = await newTab(await serveOn([await anthropic([[{ text: 'Hi.' }]])])).say('hi');
    expect(genkitOf(tab).usage).toMatchObject({ totalTokens: 102, cachedContentTokens: 100 });
  });
});

const thenCall = {
  gemini: [{ text: 'Private', thought: true }, signed({ name: 'forecast', args: { city: 'Oslo' } })],
  anthropic: [{ thinking: 'Private' }, { id: 'toolu_1', name: 'forecast', input: { city: 'Oslo' } }],
  openAi: [{ id: 'functions.forecast:0', name: 'forecast', input: { city: 'Oslo' } }],
};
const vendors = { gemini, anthropic, openAi };
const pairs = Object.keys(vendors).flatMap((from) =>
  Object.keys(vendors).flatMap((to) => (from === to ? [] : [[from, to]])),
);

test.each(pairs)('a fallback from %s to %s in mid-answer works, and so does the way back', async (from, to) => {
  const first = await vendors[from]([thenCall[from], 503, 503, [{ text: 'Back.' }]]);
  const second = await vendors[to]([
    thenCall[to].map((part) => JSON.parse(JSON.stringify(part).replace('Private', 'Mine'))),
    [{ text: 'Cold.' }],
  ]);
  const use = [require('@genkit-ai/middleware').fallback({ models: [{ name: second.model }] })];
  const server = await serveOn([first, second], { use });
  const tab = await newTab(server).say('weather', 'thanks');
  expect([tab.lines[1], tab.answer, first.faults, second.faults]).toEqual(['assistant: Cold.', 'Back.', [], []]);
  expect(second.lastBody()).not.toContain('Private');
  expect(second.lastBody().includes('Mine')).toBe(to !== 'openAi');
  expect(first.lastBody()).not.toContain('Mine');
  expect((await tab.via.loadChat(tab.id)).messages.map(outline)).toEqual(tab.messages.map(outline));
});

test.each([
  ['Claude', anthropic, 'max_tokens'],
  ['OpenAI', openAi, 'length'],
])('on %s, a call that the token limit cut off does not run', async (_, start, reason) => {
  const vendor = await start([
    [{ id: 'a', name: 'write', input: '{"name":"plan","text":"Day o' }, { reason }],
    [{ text: 'Sorry.' }],
  ]);
  const server = await serveOn([vendor]);
  const tab = await newTab(server).say('write');
  expect([server.ran(), tab.answer, vendor.faults]).toEqual([[], 'Sorry.', []]);
  expect(tab.cards[0].resultProviderMetadata.genkit.outcome).toBe('not-run');
  expect(vendor.lastBody()).toContain('token limit');
});

test.each([
  ["Claude's refusal", anthropic, [{ text: 'Well' }, { reason: 'refusal' }], /declined/],
  ["OpenAI's refusal", openAi, [{ refusal: 'No.' }], /declined/],
  ["Gemini's block", gemini, [{ reason: 'SAFETY' }], /declined/],
  ["Gemini's malformed call", gemini, [{ text: 'Well' }, { reason: 'MALFORMED_FUNCTION_CALL' }], /could not be read/],
])('%s is an error, and the next message is answered', async (_, start, reply, text) => {
  const tab = await newTab(await serveOn([await start([reply, [{ text: 'Fine.' }]])])).say('do it');
  expect(tab.error.message).toMatch(text);
  expect((await tab.say('something else')).answer).toBe('Fine.');
});
