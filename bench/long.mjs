// What pages, files by reference and summaries leave of a long chat's cost.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { postgresStore } from 'genkit-chat-transport/postgres';
import { direct } from './agents.mjs';
import { db, dropDatabase, sentBy } from './database.mjs';
import { importing, onChatServer, SUMMARIES } from './long-chat.mjs';
import { heading, heapUsed, median, report, timed } from './measure.mjs';
import { historyOf } from './turn-work.mjs';

const store = postgresStore(db);
const toHex = (id) => Buffer.from(id, 'utf16le').swap16().toString('hex');
const kilobytes = (bytes) => `${(bytes / 1000).toFixed(0)} kB`;
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(0)} MB`;

async function cpuOf(work) {
  gc();
  const start = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1000;
}

async function firstPageOf({ chatId, handler }) {
  let bytes = 0;
  const counting = async (request) => {
    const response = await handler(request);
    bytes += (await response.clone().arrayBuffer()).byteLength;
    return response;
  };
  assert.equal((await direct(counting).loadChat(chatId, { limit: 40 })).messages.length, 40);
  return bytes;
}

/** The images go straight into the store, so that their upload does not raise this process's peak. */
async function withImages() {
  const chatId = crypto.randomUUID();
  const history = [];
  for (let count = 0; count < 20; count++) {
    const url = `genkit-file:${toHex(chatId)}.image${count}`;
    history.push({ role: 'user', content: [{ media: { url, contentType: 'image/png' } }] }, historyOf(1)[1]);
  }
  const ask = await onChatServer(store, history, { files: store.files, chatId });
  for (let count = 0; count < 20; count++) {
    await store.files.put(chatId, `image${count}`, { bytes: randomBytes(1e6), mediaType: 'image/png' });
  }
  await heapUsed();
  const before = process.memoryUsage.rss();
  const { bytesRead } = await sentBy(ask);
  assert(bytesRead > 20e6);
  const peak = process.resourceUsage().maxRSS * 1024;
  report(
    'A turn after 20 images of 1 MB',
    `reads ${megabytes(bytesRead)}; the process grows from ${megabytes(before)} to ${megabytes(peak)}`,
  );
}

async function withPhoto() {
  const ask = await onChatServer(store, historyOf(1), { files: store.files });
  const photo = { bytes: randomBytes(2.4e6), mediaType: 'image/jpeg' };
  const times = { put: [], get: [] };
  for (let count = 0; count < 7; count++) {
    const url = `http://localhost/agent/files/${toHex(ask.chatId)}.photo${count}`;
    times.put.push(await cpuOf(() => store.files.put(ask.chatId, `photo${count}`, photo)));
    times.get.push(
      await cpuOf(async () => assert.equal((await (await ask.handler(new Request(url))).blob()).size, 2.4e6)),
    );
  }
  const [put, get] = [times.put, times.get].map((each) => median(each).toFixed(0));
  report('A photo of 2.4 MB', `${put} ms of CPU to store, and ${get} ms to serve`);
}

/** The heap is read whenever the import waits, and includes garbage. */
async function withImport(turns) {
  const work = importing(store, turns);
  const before = await heapUsed();
  let peak = before;
  const timer = setInterval(() => (peak = Math.max(peak, process.memoryUsage().heapUsed)), 1);
  const times = [await timed(work), await timed(work), await timed(work)].map(({ ms }) => ms);
  clearInterval(timer);
  report(`An import of ${turns} turns`, `${median(times).toFixed(0)} ms, and ${megabytes(peak - before)} of heap`);
}

try {
  heading('Long chats');
  await withImages();
  await withPhoto();
  await withImport(1000);
  await withImport(10_000);
  const chats = [];
  for (const turns of [100, 1000, 10_000]) {
    const ask = await onChatServer(store, historyOf(turns), { use: [SUMMARIES] });
    // The first turn makes the summary.
    await ask();
    chats.push({ turns, ask, page: await firstPageOf(ask), read: (await sentBy(ask)).bytesRead, times: [] });
  }
  for (let round = 0; round < 15; round++) {
    for (const { ask, times } of chats) {
      times.push(await cpuOf(ask));
    }
  }
  for (const { turns, page, read, times } of chats) {
    report(
      `${turns} turns`,
      `a turn reads ${kilobytes(read)} and takes ${median(times).toFixed(0)} ms of CPU; a page is ${kilobytes(page)}`,
    );
  }
} finally {
  await store.close();
  await dropDatabase();
}
