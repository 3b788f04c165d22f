// Two pages whose users do not wait for anything, on networks that fail at any moment.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { linesOf, request } from '../support/agent';
import { outline, textOf } from '../support/chat';
import { picture } from '../support/chat-requests';
import { openHook } from '../support/hook-page';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

const SENDS = ['send', 'send', 'send', 'pay', 'pay', 'attach', 'edit', 'swap-picture'];
const ACTS = [...SENDS, 'approve', 'approve', 'deny', 'regenerate', 'stop', 'retry', 'take-back'];
const EVENTS = ['offline', 'lossy', 'silent', 'online', 'online', 'reload', 'change-chat', 'delete'];
/** Moves that matter only in a row, which chance would seldom give. */
const SCENES = [
  ['pay', 'offline', 'approve', 'send', 'online', 'retry'],
  ['pay', 'offline', 'deny', 'send', 'online', 'retry'],
  ['pay', 'lossy', 'approve', 'offline', 'send'],
  ['attach', 'lossy', 'swap-picture', 'offline'],
];
const pages = fc.constantFrom(0, 0, 1);
const singleMove = fc.record({
  page: pages,
  kind: fc.constantFrom(...ACTS, ...EVENTS),
  afterMs: fc.constantFrom(0, 0, 3, 15, 40, 120),
});
const scene = fc
  .tuple(pages, fc.constantFrom(...SCENES))
  .map(([page, kinds]) => kinds.map((kind) => ({ page, kind, afterMs: 120 })));
const queuedBehindCall = pages.map((page) =>
  [0, 0, 200].map((afterMs, index) => ({ page, kind: index ? 'send' : 'pay', afterMs })),
);
const moves = fc.oneof({ arbitrary: singleMove, weight: 10 }, scene, queuedBehindCall);

const wait = () => sleep(15);
const script = (prompt) =>
  /pay/.test(linesOf(prompt).at(-1)) ? request('pay', { sum: crypto.randomUUID() }) : ['One', wait, ' two', wait, '.'];
const viewOf = (messages) => messages.map((message) => [message.id, ...outline(message)]);
/** All pasted pictures have one name. */
const newPicture = () => ({
  ...picture,
  filename: 'image.png',
  url: `data:image/png;base64,${btoa(crypto.randomUUID())}`,
});

class Play {
  /** What each page's user has typed, and has not been told to keep. */
  typed = new Map();
  lastEdits = new Map();
  /** By page, the ids of the calls that its user has approved. */
  approved = [new Set(), new Set()];
  /** The parts of each question that was asked again. Such a redo can be unsent though its picture is stored. */
  regenerated = new Set();
  isDeleted = false;

  constructor(server, pages) {
    Object.assign(this, { server, pages });
  }

  type(page, start) {
    const text = `${start} <${crypto.randomUUID().slice(0, 8)}>`;
    this.typed.set(text, page);
    return { text };
  }

  async make({ page: index, kind }) {
    const page = this.pages[index];
    const { hook, state } = page;
    const question = page.messages.findLast(({ role }) => role === 'user');
    const card = hook.chat.lastMessage?.parts.find((part) => part.state === 'approval-requested');
    const edit = () => {
      // An edit takes back the question's text, and the page's own earlier edit of it.
      const key = `${index} ${question.id}`;
      this.typed.delete(textOf(question));
      this.typed.delete(this.lastEdits.get(key));
      const { text } = this.type(page, 'edit');
      this.lastEdits.set(key, text);
      return hook.sendMessage({ text, messageId: question.id });
    };
    const swapPicture = () => {
      this.typed.delete(textOf(question));
      return hook.sendMessage({ text: textOf(question), files: [newPicture()], messageId: question.id });
    };
    const acts = {
      send: () => hook.sendMessage(this.type(page, 'say')),
      pay: () => hook.sendMessage(this.type(page, 'pay')),
      attach: () => hook.sendMessage({ ...this.type(page, 'look'), files: [newPicture()] }),
      'swap-picture': () => question && swapPicture(),
      approve: () => card && this.approved[index].add(card.toolCallId) && page.approve(card),
      deny: () => card && hook.chat.addToolApprovalResponse({ id: card.approval.id, approved: false }),
      edit: () => question && edit(),
      regenerate: () =>
        question && this.regenerated.add(JSON.stringify(question.parts)) && hook.regenerate({ messageId: question.id }),
      stop: hook.stop,
      retry: () => state.error && hook.retry(),
      'take-back': () => question && this.takeBack(page, question),
      reload: () => page.reload(),
      'change-chat': () => [page.leave(), page.enter()],
      delete: () => this.delete(),
    };
    if (kind in acts) {
      const acting = Promise.resolve(acts[kind]());
      await (kind === 'delete' ? acting : void acting.catch((error) => page.errors.push(error)));
    } else {
      page.network.mode = kind;
    }
  }

  /** It holds at every moment, whatever the network does. */
  checkCards() {
    const paid = this.server.runs.map(({ input }) => input.sum);
    for (const [index, page] of this.pages.entries()) {
      const isOwnAlone = ({ toolCallId }) =>
        this.approved[index].has(toolCallId) && !this.approved[1 - index].has(toolCallId);
      const misleading = page.cards
        .filter(isOwnAlone)
        .filter((card) => paid.includes(card.input.sum) && card.state === 'approval-requested');
      expect(misleading, 'no card asks for an approval that has paid').toEqual([]);
      expect(page.errors.map(String).join()).not.toContain('has skipped this call');
    }
  }

  /** The page has the stored chat up to its first unsent message, and the server has none of the unsent ones. */
  async checkUnsent(page, stored) {
    const [shown, whole] = [page.messages, stored].map((messages) => viewOf(messages).map(String));
    const digest = ({ url }) =>
      createHash('sha256')
        .update('"image/png"')
        .update(atob(url.split(',')[1]))
        .digest('base64url');
    const { rows } = await this.server.db.query('select json from genkit_chat_items');
    const isStored = (part) =>
      rows.some(({ json }) => json.includes(part.text ?? (part.url.startsWith('data:') ? digest(part) : '')));
    const firstOwn = shown.findIndex((line, index) => line !== whole[index]);
    for (const message of firstOwn < 0 ? [] : page.messages.slice(firstOwn)) {
      const hasUnsentAnswers = message.parts.some(({ state }) => /^(approval-|output-denied)/.test(state));
      if (message.role === 'user') {
        expect(message.parts.every(isStored), `"${textOf(message)}" has not arrived`).toBe(false);
      } else {
        expect([message.id, hasUnsentAnswers], 'only its cards differ').toEqual([stored.at(-1).id, true]);
      }
    }
    if (firstOwn < 0 && shown.length < whole.length) {
      expect(page.messages.at(-1).role, 'only an unsent redo hides turns').toBe('user');
      const { parts } = page.messages.at(-1);
      const swapped = this.regenerated.has(JSON.stringify(parts))
        ? []
        : parts.filter(({ url }) => url?.startsWith('data:'));
      expect(swapped.filter(isStored), 'its picture has not arrived').toEqual([]);
    }
  }

  takeBack(page, question) {
    page.hook.unqueue(question.id);
    if (!page.messages.includes(question)) {
      this.typed.delete(textOf(question));
    }
  }

  async delete() {
    if ((await this.load()).length > 2) {
      this.isDeleted = true;
      await this.server.chats.deleteChat(this.pages[0].id, auth('ann'));
    }
  }

  async load() {
    const { chats, agent } = this.server;
    const loading = chats.loadChat(this.pages[0].id, { agent, needsApproval: ['pay'], ...auth('ann') });
    return this.isDeleted ? loading.then(expect.unreachable, () => []) : (await loading).messages;
  }

  async check() {
    const stored = await this.load();
    const { rows } = await this.server.db.query('select json from genkit_chat_items');
    for (const page of this.pages) {
      const { status, error, queue } = page.state;
      expect(status).toMatch(/ready|error/);
      if (this.isDeleted) {
        expect(error, 'a page knows of a delete').toBeDefined();
        continue;
      }
      if (!error) {
        expect(viewOf(page.messages), 'a page without an error equals the store').toEqual(viewOf(stored));
        expect(
          queue.length === 0 || page.hook.chat.lastMessage.metadata.genkit.open.length > 0,
          'its queue moves on',
        ).toBe(true);
      } else {
        await this.checkUnsent(page, stored);
      }
      const typed = [...this.typed]
        .filter(([text, by]) => by === page && !text.startsWith('edit'))
        .map(([text]) => text);
      const arrived = stored.map(textOf).filter((text) => typed.includes(text));
      expect(arrived, 'messages arrive in order').toEqual(typed.filter((text) => arrived.includes(text)));

      const kept = JSON.stringify([rows, page.lines, queue]);
      const wasTold = page.errors.some((each) => each.status === 'ABORTED' || /not found/.test(each.message));
      const lost = [...this.typed].filter(
        ([text, by]) => by === page && !kept.includes(text) && !(wasTold && text.startsWith('edit')),
      );
      expect(
        lost.map(([text]) => text),
        'what was typed is delivered or on the screen',
      ).toEqual([]);
    }
    const paid = this.server.runs.map(({ input }) => input.sum);
    expect(paid, 'no payment is made twice').toEqual([...new Set(paid)]);
  }
}

const runs = Number(process.env.SEQUENCES ?? 10);

test('once the network is back, every page equals the store and nothing that was typed is lost', {
  timeout: 60_000 + runs * 10_000,
}, async () => {
  const server = await serveWithDatabase(script, { heartbeatMs: 400, hasFiles: true });
  async function play(sequence) {
    const first = await openHook(server, { ...ann, live: true });
    const game = new Play(server, [first, await openHook(server, { ...ann, id: first.id, live: true, pageSize: 100 })]);
    try {
      for (const move of sequence.flat()) {
        await (move.afterMs && sleep(move.afterMs));
        await game.make(move);
        game.checkCards();
      }
      for (const { network, hook } of game.pages) {
        // Until a server has announced its heartbeat, a silent request gets half a minute.
        network.mode = hook.runtime.state.server ? 'online' : 'offline';
        network.mode = 'online';
      }
      await vi.waitFor(() => game.check(), { interval: 50, timeout: 15_000 });
    } finally {
      for (const page of game.pages) {
        page.close();
      }
    }
  }
  const property = fc.asyncProperty(fc.array(moves, { minLength: 8, maxLength: 20 }), play);
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    path: process.env.SEQUENCE,
    numRuns: runs,
    endOnFailure: true,
  });
});
