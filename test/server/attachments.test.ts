// Files as people have them, through the providers' real plugins.
import { compactHistory } from 'genkit-chat-transport/server';
import { describe, expect, test } from 'vitest';
import writeSheet from 'write-excel-file/node';
import { linesOf, request, responsesIn, serveAgent, stores } from '../support/agent';
import { chatWith } from '../support/chat';
import { expectReloadToMatch, failure } from '../support/chat-requests';
import { newTab, openTab, serveChats, serveHandler } from '../support/chat-server';
import { importFromDocs } from '../support/snippets';
import { agentOn, anthropic, gemini, openAi } from '../support/vendors';

const JPEG = Buffer.from('ffd8ffe000104a46494600010100000100010000ffd9', 'hex');
const WEBM = Buffer.from('1a45dfa39f4286810142f7810142f2810442f381084282847765626d428781044285810218538067', 'hex');
const PDF = Buffer.from('%PDF-1.4\n%%EOF\n');
const TEXT = 'town;price\r\nMalmö;12 €\r\n';
const WINDOWS_1252 = Buffer.from('town;price\r\nMalm\xf6;12 \x80\r\n', 'latin1');

const base64 = (bytes) => Buffer.from(bytes).toString('base64');
/** As the SDK makes it of a chosen file. */
const chosen = (filename, mediaType, bytes) => ({
  ...{ type: 'file', filename, mediaType },
  url: `data:${mediaType || 'application/octet-stream'};base64,${base64(bytes)}`,
});
const mediaIn = (prompt) => prompt.flatMap(({ content }) => content.flatMap(({ media }) => media ?? []));

function fileStore() {
  const files = new Map();
  return { put: async (_, id, file) => void files.set(id, file), get: async (_, id) => files.get(id), deleteAll() {} };
}

async function send(server, ...files) {
  const reports = [];
  const tab = Object.assign(newTab(server, { onError: (error) => reports.push(error) }), { reports });
  await tab.sendMessage({ text: 'look', files });
  return tab;
}

describe.each(Object.entries({ gemini, anthropic, openAi }))('%s', (_, serveVendor) => {
  async function serveOnVendor(options?) {
    const vendor = await serveVendor(Array(2).fill([{ text: 'Fine.' }]));
    return { vendor, server: await serveChats([], { agent: agentOn(vendor), ...options }) };
  }

  test.each([
    ['UTF-8', 'text/csv', Buffer.from(TEXT)],
    ['UTF-8 with a BOM, called a spreadsheet', 'application/vnd.ms-excel', Buffer.from(`\ufeff${TEXT}`)],
    ['UTF-16 with no type', '', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
    ['UTF-16 in the other order, called a film', 'video/mp2t', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16()],
  ])('reads %s as text, and the screen keeps the file', async (_, mediaType, bytes) => {
    const { vendor, server } = await serveOnVendor();
    const tab = await send(server, chosen('prices.csv', mediaType, bytes));
    expect(vendor.lastBody()).toContain(
      JSON.stringify(`[The file "prices.csv" begins, as text/csv.]\n${TEXT}\n[The file ends.]`).slice(1, -1),
    );
    await expectReloadToMatch(server, tab);
  });

  test.each([
    ['Windows-1252', 'text/csv', WINDOWS_1252],
    ['Windows-1252 that is called a spreadsheet', 'application/vnd.ms-excel', WINDOWS_1252],
    ['Windows-1252 that begins as a GIF does', 'text/csv', Buffer.from('GIFTS;caf\xe9', 'latin1')],
    ['UTF-16 without a BOM', 'text/csv', Buffer.from(TEXT, 'utf16le')],
  ])('refuses %s by name, and answers the next message', async (_, mediaType, bytes) => {
    const { vendor, server } = await serveOnVendor();
    const tab = await send(server, chosen('prices.csv', mediaType, bytes));
    expect(tab.reports).toMatchObject([{ reason: 'file', message: expect.stringMatching(/prices\.csv.*UTF-8/) }]);
    expect([(await tab.say('hello')).answer, vendor.bodies.length]).toEqual(['Fine.', 1]);
  });

  test("gets a multipart tool's caption and picture, in the next turn too", async () => {
    const call =
      serveVendor === gemini
        ? { functionCall: { name: 'shoot', args: {} }, thoughtSignature: 'sig' }
        : { id: 'c1', name: 'shoot', input: {} };
    const vendor = await serveVendor([[call], [{ text: 'A form.' }], [{ text: 'Bye.' }]]);
    const content = [
      { text: 'The login page' },
      { media: { contentType: 'image/jpeg', url: chosen('', 'image/jpeg', JPEG).url } },
    ];
    const moreTools = (ai) => [
      ai.defineTool({ name: 'shoot', description: '', multipart: true }, async () => ({ output: 'taken', content })),
    ];
    const server = await serveChats([], { agent: { ...agentOn(vendor), moreTools } });
    const tab = await newTab(server).say('look', 'thanks');
    for (const body of vendor.bodies.slice(1).map((each) => JSON.stringify(each))) {
      expect(['The login page', 'taken', base64(JPEG)].map((each) => body.split(each).length - 1)).toEqual([1, 1, 1]);
    }
    expect([vendor.faults, tab.answer, tab.messages.length]).toEqual([[], 'Bye.', 4]);
  });
});

test("a multipart tool's caption reaches Gemini through the OpenAI-compatible plugin", async () => {
  const vendor = await openAi([[{ id: 'c1', name: 'shoot', input: {} }], [{ text: 'A form.' }]]);
  vendor.model = vendor.model.replace(/\/.*/, '/gemini-2.5-flash');
  const content = [{ text: 'The login page' }, { media: { url: chosen('', 'image/jpeg', JPEG).url } }];
  const moreTools = (ai) => [
    ai.defineTool({ name: 'shoot', description: '', multipart: true }, async () => ({ content })),
  ];
  await newTab(await serveChats([], { agent: { ...agentOn(vendor), moreTools } })).say('look');
  expect(['The login page', base64(JPEG)].map((each) => vendor.lastBody().includes(each))).toEqual([true, true]);
});

describe.each([undefined, fileStore])('with the file store %o', (newStore) => {
  const serve = (script, options?) => serveChats(script, { files: newStore?.(), ...options });

  test.each([
    ['image/jpg', chosen('a.jpg', 'image/jpg', JPEG), 'image/jpeg', JPEG],
    ['a JPEG that is named .png', chosen('a.png', 'image/png', JPEG), 'image/jpeg', JPEG],
    ['a JPEG that is named .txt', chosen('a.txt', 'text/plain', JPEG), 'image/jpeg', JPEG],
    ['a PDF of plain letters with no type', chosen('a', '', PDF), 'application/pdf', PDF],
    ['a URL with a parameter', chosen('a.pdf', 'application/pdf;name=a.pdf', PDF), 'application/pdf', PDF],
    [
      'a URL without base64',
      { ...chosen('a.pdf', '', ''), url: `data:,${encodeURIComponent(String(PDF))}` },
      'application/pdf',
      PDF,
    ],
    ['a recording', chosen('a.webm', 'audio/webm;codecs=vp8,opus', WEBM), 'audio/webm', WEBM],
    ['unknown bytes', chosen('a.bin', 'Model/STL', [0, 2]), 'model/stl', [0, 2]],
  ])('%s arrives as a clean file would, with its name, in every turn', async (_, file, contentType, bytes) => {
    const server = await serve(() => 'Seen.');
    await (await send(server, file)).say('more');
    const [first, second] = server.prompts.map(([{ content }]) => content);
    const media = { contentType, url: `data:${contentType};base64,${base64(bytes)}` };
    expect(first).toEqual([{ text: `[The file "${file.filename}" follows.]` }, { media }, { text: 'look' }]);
    expect(second).toEqual(first);
  });

  test('an empty file is a note, and text that begins as a picture does is text', async () => {
    const server = await serve(['Seen.']);
    await send(server, chosen('empty.png', 'image/png', ''), chosen('wishes', '', 'GIFT LIST'));
    expect(linesOf(server.prompts[0])[0]).toMatch(
      /"empty.png" is attached, and it is empty.*"wishes" begins, as text\/plain.]\nGIFT LIST/,
    );
  });

  test('two files with the same bytes keep their names', async () => {
    const server = await serve(['Seen.']);
    await send(server, chosen('draft.pdf', '', PDF), chosen('final.pdf', '', PDF));
    expect(linesOf(server.prompts[0])[0].match(/\w+\.pdf/g)).toEqual(['draft.pdf', 'final.pdf']);
  });

  test("a tool's text that cannot be decoded is a note", async () => {
    const content = [{ media: { contentType: 'text/csv', url: chosen('', 'text/csv', WINDOWS_1252).url } }];
    const moreTools = (ai) => [
      ai.defineTool({ name: 'export', description: '', multipart: true }, async () => ({ content })),
    ];
    const server = await serve([request('export', {}), 'Done.'], { agent: { moreTools } });
    await newTab(server).say('go');
    expect(responsesIn(server.prompts[1])[0].content).toEqual([{ text: expect.stringContaining('is left out') }]);
  });

  test("modelReads does not keep a file from a tool's own model", async () => {
    async function beforeTool() {
      const [{ url, mediaType }] = await server.chats.currentCall().files();
      const prompt = [{ media: { url, contentType: mediaType } }];
      await server.ai.generate({ model: server.model, use: server.chats.middleware(), prompt });
    }
    const server = await serve([request('identity', {}), 'Hello.', 'Done.'], {
      modelReads: () => false,
      agent: { beforeTool },
    });
    await send(server, chosen('a.webm', 'audio/webm', WEBM));
    expect(server.prompts.map((prompt) => mediaIn(prompt).length)).toEqual([0, 1, 0]);
  });

  test('a text file counts toward a summary by its length, and the summariser gets its name and text', async () => {
    const server = await serve(() => ['Fine.', { usage: {} }], { use: [compactHistory({ maxTokens: 10_000 })] });
    const tab = await send(server, chosen('notes.txt', 'text/plain', `The code is 4711. ${'word '.repeat(6000)}`));
    await tab.sendMessage({ text: 'and', files: [chosen('more.txt', 'text/plain', 'more '.repeat(6000))] });
    expect(linesOf(server.prompts[1]).join()).toMatch(/The transcript:.*"notes.txt".*4711/s);
    expect(linesOf(server.prompts.at(-1)).join()).not.toContain('4711');
  });

  test('a tool gets the files of the current version, past a summary, and those that the model does not read', async () => {
    let seen;
    async function beforeTool() {
      const files = await server.chats.currentCall().files();
      const read = (file) => file.bytes().then(base64, () => 'no bytes');
      seen = await Promise.all(files.map(async (file) => [file.filename, file.mediaType, await read(file)]));
    }
    const script = (prompt) =>
      linesOf(prompt).at(-1) === 'user: list' ? request('identity', {}) : ['word '.repeat(200), { usage: {} }];
    const server = await serve(script, {
      modelReads: ({ mediaType }) => mediaType !== 'text/csv',
      allowFileUrl: () => true,
      use: [compactHistory({ maxTokens: 3000 })],
      agent: { beforeTool },
    });
    const tab = await send(server, chosen('prices.csv', 'text/csv', WINDOWS_1252));
    expect(linesOf(server.prompts[0])[0]).toContain(`"prices.csv" is attached: text/csv, ${WINDOWS_1252.length} bytes`);
    await tab.sendMessage({ text: 'and', files: [chosen('wrong.pdf', '', PDF)] });
    const files = [
      chosen('right.pdf', '', PDF),
      { ...chosen('far.png', 'image/png', ''), url: 'https://example.com/far.png' },
    ];
    await tab.sendMessage({ text: 'no', files, messageId: tab.messages[2].id });
    await tab.say('a', 'b', 'c', 'd', 'list');
    expect(linesOf(server.prompts.at(-1)).join()).not.toContain('prices.csv');
    expect(seen).toEqual([
      ['prices.csv', 'text/csv', base64(WINDOWS_1252)],
      ['right.pdf', 'application/pdf', base64(PDF)],
      ['far.png', 'image/png', 'no bytes'],
    ]);
  });
});

test('a chat that was stored with such files goes on', async () => {
  const store = stores.InMemorySessionStore();
  const old = chatWith(await serveAgent(['Seen.'], { store }));
  const files = [
    chosen('a.txt', 'text/plain', 'Hello'),
    chosen('b.csv', 'text/csv', WINDOWS_1252),
    chosen('c.png', 'image/png', ''),
  ];
  await old.sendMessage({ text: 'look', files });
  const vendor = await anthropic([[{ text: 'Fine.' }]]);
  const tab = await (await openTab(await serveChats([], { store, agent: agentOn(vendor) }), old)).say('more');
  expect([tab.answer, vendor.lastBody().match(/\w\.(txt|csv|png)/g)]).toEqual(['Fine.', ['a.txt', 'b.csv', 'c.png']]);
});

describe('an error', () => {
  const letter = chosen('letter.docx', 'application/msword', [0, 2]);

  test('of a plugin that speaks of a file names the files, and the next message is answered', async () => {
    const vendor = await anthropic([[{ text: 'Fine.' }]]);
    const tab = await send(await serveChats([], { agent: agentOn(vendor) }), letter);
    expect(tab.reports).toMatchObject([{ reason: 'file', message: expect.stringContaining('letter.docx') }]);
    expect((await tab.say('never mind')).answer).toBe('Fine.');
    expect(vendor.lastBody()).toContain(String.raw`\"letter.docx\" is left out`);
  });

  test.each([
    ['INVALID_ARGUMENT', 'Your credit balance is too low. See https://example.com/files for your profile.'],
    ['UNAVAILABLE', 'The image service is down.'],
  ])('%s: %s is not blamed on them', async (status, message) => {
    const server = await serveChats(() => failure(status, message));
    expect((await send(server, letter)).reports).toMatchObject([{ status, reason: undefined }]);
  });
});

test("the manual's tool reads a spreadsheet that the model never gets", async () => {
  const rows = [
    ['town', 'price'],
    ['Malmö', 12],
  ];
  const sheet = chosen('prices.xlsx', '', await writeSheet(rows).toBuffer());
  const given = {};
  const recipe = () => importFromDocs('docs/files.md', "export * from '@/lib/spreadsheets'", given);
  const script = [request('readSpreadsheet', { filename: 'prices.xlsx' }), 'Twelve.'];
  const { ai, chats, model, prompts } = await serveChats(script, { modelReads: (file) => modelReads(file) });
  Object.assign(given, { '@/lib/ai': { ai }, '@/lib/chats': { chats } });
  const { modelReads, readSpreadsheet } = await recipe();
  const agent = ai.defineAgent({
    name: 'clerk',
    model,
    tools: [readSpreadsheet],
    store: chats.store,
    use: chats.middleware(),
  });
  const tab = await send(await serveHandler(chats.handler(agent)), sheet);
  expect([tab.cards[0].output, prompts.flatMap(mediaIn)]).toEqual([rows, []]);
  expect(linesOf(prompts[0])[0]).toContain('"prices.xlsx" is attached');
});
