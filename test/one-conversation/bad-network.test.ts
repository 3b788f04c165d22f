// Two pages whose users do not wait for anything, on networks that fail at any moment.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { linesOf, request } from '../support/agent';
import { outline, textOf } from '../support/chat';
import { openHook } from '../support/hook-page';
import { ann, auth, serveWithDatabase } from '../support/postgres-server';

const ACTS = ['send', 'send', 'send', 'pay', 'approve', 'approve', 'edit', 'regenerate', 'stop', 'retry', 'take-back'];
const EVENTS = ['offline', 'lossy', 'silent', 'online', 'online', 'reload', 'change-chat', 'delete'];
const moves = fc.record({
  page: fc.constantFrom(0, 0, 1),
  kind: fc.constantFrom(...ACTS, ...EVENTS),
  afterMs: fc.constantFrom(0, 0, 3, 15, 40, 120),
});

const wait = () => sleep(15);
const script = (prompt) =>
  /pay/.test(linesOf(prompt).at(-1)) ? request('pay', { sum: crypto.randomUUID() }) : ['One', wait, ' two', wait, '.'];
const viewOf = (messages) => messages.map((message) => [message.id, ...outline(message)]);

class Play {
  /** What each page's user has typed, and has not been told to keep. */
  typed = new Map();
  lastEdits = new Map();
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
    const acts = {
      send: () => hook.sendMessage(this.type(page, 'say')),
      pay: () => hook.sendMessage(this.type(page, 'pay')),
      approve: () => card && page.approve(card),
      edit: () => question && edit(),
      regenerate: () => question && hook.regenerate({ messageId: question.id }),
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
    return (await chats.loadChat(this.pages[0].id, { agent, needsApproval: ['pay'], ...auth('ann') })).messages;
  }

  async check() {
    const stored = await this.load();
    const { rows } = await this.server.db.query('select json from genkit_chat_items');
    for (const page of this.pages) {
      const { status, error, queue } = page.state;
      expect(status).toMatch(/ready|error/);
      if (this.isDeleted && stored.length === 0) {
        expect(page.lines.length === 0 || error !== undefined, 'a page knows of a delete').toBe(true);
        continue;
      }
      const unsent = page.messages.filter(({ id, role }) => role === 'user' && !stored.some((each) => each.id === id));
      if (!error) {
        expect(viewOf(page.messages), 'a page without an error equals the store').toEqual(viewOf(stored));
        expect(
          queue.length === 0 || page.hook.chat.lastMessage.metadata.genkit.open.length > 0,
          'its queue moves on',
        ).toBe(true);
      } else if (unsent.length > 0 && !/"redo"/.test([...page.storage.values()].join())) {
        expect(viewOf(page.messages.slice(0, stored.length)).slice(0, -1)).toEqual(viewOf(stored).slice(0, -1));
      }

      const kept = JSON.stringify([rows, page.lines, queue]);
      const wasTold = page.errors.some((each) => each.status === 'ABORTED' || /not found/.test(each.message));
      const lost = [...this.typed].filter(
        ([text, by]) => by === page && !kept.includes(text) && !(wasTold && text.startsWith('edit')),
      );
      expect(this.isDeleted ? [] : lost.map(([text]) => text), 'what was typed is delivered or on the screen').toEqual(
        [],
      );
    }
    const paid = this.server.runs.map(({ input }) => input.sum);
    expect(paid, 'no payment is made twice').toEqual([...new Set(paid)]);
  }
}

const runs = Number(process.env.SEQUENCES ?? 10);

test('once the network is back, every page equals the store and nothing that was typed is lost', {
  timeout: 60_000 + runs * 10_000,
}, async () => {
  const server = await serveWithDatabase(script, { heartbeatMs: 400 });
  async function play(sequence) {
    const first = await openHook(server, { ...ann, live: true });
    const game = new Play(server, [first, await openHook(server, { ...ann, id: first.id, live: true, pageSize: 100 })]);
    try {
      for (const move of sequence) {
        await (move.afterMs && sleep(move.afterMs));
        await game.make(move);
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
