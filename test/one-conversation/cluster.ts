import { compactHistory } from 'genkit-chat-transport/server';
import { genkitBeta, hold, request } from '../support/agent';
import { byHeader, serveChats } from '../support/chat-server';
import { emptyDatabase, observed } from '../support/database';
import { slowStore } from './latency';

/** A summary that keeps every token, so that a prompt can still be checked against the whole chat. */
async function summarise({ messages }) {
  const tokens = new Set(JSON.stringify(messages).match(/<\d+>/g));
  return { message: { role: 'model', content: [{ text: `Summary: ${[...tokens].join('')}` }] } };
}

/** Two instances of the chat server on one store, and the model that both play. Every text holds a token such as `<7>`. */
export class Cluster {
  count = 0;
  replies = [];
  /** The last prompt, and the tokens that the model has written since. */
  lastCall = undefined;
  invalidPrompts = [];
  /** Those that no check has looked at yet. */
  prompts = [];
  paid = [];
  /** A place in an approved tool, if the next one should wait. */
  inTool = undefined;

  /** With `isLong`, files are stored by reference, older turns are summarised, and tabs load pages. */
  static async start(storeKind, latency, { isLong = false } = {}) {
    const self = Object.assign(new Cluster(), { latency, isLong, pageSize: isLong ? 3 : undefined });
    if (storeKind === 'postgres') {
      self.database = await emptyDatabase();
      self.store = self.database.openStore();
    } else {
      self.store = new genkitBeta.InMemorySessionStore();
      self.streamManager = new genkitBeta.InMemoryStreamManager();
    }
    const { database, store } = self;
    const slowDatabase = () => observed(database.connect(), latency.database, latency.database).db;
    self.stores = [0, 1].map(() => database?.openStore(slowDatabase()) ?? slowStore(store, latency.database));
    self.instances = [await self.startInstance(0), await self.startInstance(1)];
    return self;
  }

  startInstance(index) {
    const beforeTool = async (name, { id }) => {
      const { chats } = this.instances[index];
      chats.write({ type: 'data-log', data: `WRITTEN ${name}` });
      chats.write({ type: 'data-latest', id: 'call', data: `WRITTEN ${chats.currentCall().toolCallId}` });
      if (name !== 'pay') {
        return;
      }
      this.paid.push(id);
      await this.inTool?.();
    };
    const { streamManager } = this;
    return serveChats((prompt) => this.reply(prompt), {
      store: this.stores[index],
      streamManager,
      authenticate: byHeader,
      agent: { beforeTool, moreTools: (ai) => ai.defineModel({ name: 'summariser' }, summarise) && [] },
      ...(this.isLong && {
        files: this.stores[index].files,
        use: [compactHistory({ maxTokens: 60, model: 'summariser' })],
      }),
    });
  }

  /** Kills an instance, lets its heartbeat grow old, and starts another in its place. */
  async kill(index, chatId) {
    const dead = this.instances[index];
    const successor = await this.startInstance(index);
    dead.kill();
    dead.close();
    await dead.lastCalls();

    const { snapshotId } = await this.latest(chatId);
    await this.store.saveSnapshot(snapshotId, (current) => ({ ...current, heartbeatAt: new Date(0).toISOString() }));
    this.instances[index] = successor;
  }

  latest(sessionId) {
    return this.store.getSnapshot({ sessionId });
  }

  token() {
    return `<${this.count++}>`;
  }

  /** Scripts the steps of the next turn. Gives the place where its last step waits, unless it ends in open calls. */
  script(steps, { isTroubled, failure }) {
    this.replies = [];
    for (const step of steps) {
      const calls = step.map(({ name, ref }) => {
        const id = this.token();
        return request(
          name,
          { id, city: id, text: id, sum: id, value: this.count % 2 ? 0 : id },
          { fresh: `r${this.count}`, reused: name }[ref],
        );
      });
      this.replies.push([this.token(), ...calls]);
      if (step.some(({ name }) => name === 'pay' || name === 'question')) {
        return undefined;
      }
    }
    const pause = isTroubled ? Object.assign(hold(), { shown: this.token() }) : undefined;
    const error = new genkitBeta.GenkitError({ status: 'UNAVAILABLE', message: 'overloaded' });
    const failing = { 'at-once': [error], midway: [this.token(), error] }[failure];
    this.replies.push(failing ?? (pause ? [pause.shown, pause, this.token()] : [this.token()]));
    return pause;
  }

  reply(prompt) {
    const reply = this.replies.shift() ?? [this.token()];
    this.lastCall = { prompt, reply };
    this.prompts.push(prompt);
    const callsIn = (message, kind) => (message?.content ?? []).flatMap((part) => part[kind]?.name ?? []).join();
    const isValid = prompt.every(
      (message, index) =>
        message.content.length > 0 && callsIn(message, 'toolRequest') === callsIn(prompt[index + 1], 'toolResponse'),
    );
    if (!isValid || prompt[0].role !== 'user' || prompt.at(-1).role === 'model') {
      this.invalidPrompts.push(prompt);
    }
    // Without usage, a prompt's tokens are estimated from its length.
    return [{ usage: {} }, ...reply];
  }

  async stop() {
    for (const instance of this.instances) {
      instance.kill();
      instance.close();
    }
    await this.database?.drop();
  }
}
