// What pages, files by reference and summaries leave of a long chat's cost.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { postgresStore } from 'genkit-chat-transport/postgres';
import { compactHistory } from 'genkit-chat-transport/server';
import { direct } from './agents.mjs';
import { db, dropDatabase, sentBy } from './database.mjs';
import { historyOf, onChatServer } from './long-chat.mjs';
import { heading, heapUsed, median, report } from './measure.mjs';

const store = postgresStore(db);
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

async function withImages() {
  const ask = await onChatServer(store, [], { files: store.files });
  const transport = direct(ask.handler);
  for (let count = 0; count < 20; count++) {
    const url = `data:image/png;base64,${randomBytes(1e6).toString('base64')}`;
    const messages = [{ id: `q${count}`, role: 'user', parts: [{ type: 'file', mediaType: 'image/png', url }] }];
    await (await transport.sendMessages({ trigger: 'submit-message', chatId: ask.chatId, messages })).pipeTo(
      new WritableStream(),
    );
  }
  await heapUsed();
  // Linux resets the peak of a process when it is told "5".
  writeFileSync('/proc/self/clear_refs', '5');
  const before = process.memoryUsage.rss();
  const cpu = await cpuOf(ask);
  const peak = process.resourceUsage().maxRSS * 1024;
  report(
    'A turn after 20 images of 1 MB',
    `peak ${megabytes(peak)}, from ${megabytes(before)}; ${cpu.toFixed(0)} ms of CPU`,
  );
  report('It reads', megabytes((await sentBy(ask)).bytesRead));
  report('Its chat loads in', kilobytes(await firstPageOf(ask)));
}

try {
  heading('Long chats');
  if (process.platform === 'linux') {
    await withImages();
  }
  const use = [compactHistory({ maxTokens: 20_000, model: 'summariser' })];
  const chats = [];
  for (const turns of [100, 1000, 10_000]) {
    const ask = await onChatServer(store, historyOf(turns), { use });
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
