import { setTimeout as sleep } from 'node:timers/promises';
import * as sdk from 'ai';
import fc from 'fast-check';
import { getInterrupt, rewindable } from 'genkit-chat-transport';
import { expect } from 'vitest';
import { genkitBeta, hold, request, serveAgent, viaJson } from '../support/agent';
import { chatWith, MemoryStorage, reload, transportTo, until } from '../support/chat';

const call = fc.record({
  name: fc.constantFrom('forecast', 'identity', 'note', 'question', 'pay', 'pay'),
  ref: fc.constantFrom('fresh', 'reused', 'none'),
});
const calls = fc.uniqueArray(call, { selector: ({ name }) => name, minLength: 1, maxLength: 3 });

/** What the user does, the tool steps that the model then takes, and what befalls its last step. */
export const actions = fc.record({
  kind: fc.constantFrom('send', 'send', 'attach', 'settle', 'settle', 'settle', 'regenerate', 'edit', 'reload'),
  pick: fc.nat(11),
  steps: fc.array(calls, { maxLength: 2 }),
  trouble: fc.constantFrom('none', 'none', 'none', 'none', 'fail', 'stop', 'stop-late', 'drop', 'reload-midway'),
});

const FILE = { type: 'file', filename: 'a.png', mediaType: 'image/png', url: 'data:image/png;base64,AAAA' };

/** Plays actions against a real agent. Every text and input holds a token such as `<7>`, to be traced. */
export class Conversation {
  count = 0;
  replies = [];
  /** Tokens that the model produced in a request that failed or was stopped. Genkit keeps none of those. */
  lost = new Set();
  lateTurns = [];
  approved = new Set();
  /** Set while the server holds, or lacks, a turn that the screen gave up on. */
  isAhead = false;

  static async start(hasStore) {
    const self = new Conversation();
    self.hasStore = hasStore;
    self.inFlight = 0;
    const store = hasStore ? rewindable(new genkitBeta.InMemorySessionStore()) : null;
    const streams = new genkitBeta.InMemoryStreamManager();
    const durable = { open: (id) => self.track(streams.open(id)), subscribe: streams.subscribe.bind(streams) };
    self.server = await serveAgent((prompt) => self.reply(prompt), { store, durable });
    self.config = { needsApproval: ['pay'], storage: new MemoryStorage(), reconnect: { initialDelayMs: 1 } };
    self.chat = chatWith(self.server, self.config, { autoSend: false });
    return self;
  }

  /** Counts the turns that the server is still running. */
  async track(opening) {
    this.inFlight++;
    const stream = await opening;
    const ended = (method) => (value) => stream[method](value).then(() => this.inFlight--);
    return { write: stream.write, done: ended('done'), error: ended('error') };
  }

  token() {
    return `<${this.count++}>`;
  }

  reply(prompt) {
    this.prompt = prompt;
    expectValidHistory(prompt, (problem) => (this.problem = problem));
    // The reply to a skip that makes way for a file.
    const last = prompt.at(-1).content;
    if (last.some((part) => part.metadata?.genkitChat?.turn?.questions.length === 0)) {
      return 'hidden';
    }
    return this.replies.shift();
  }

  script({ steps, trouble }) {
    const produced = [];
    // The tokens of the last step are on the screen, but in no prompt yet.
    const token = () => {
      produced.push(this.token());
      this.unsent.add(produced.at(-1));
      return produced.at(-1);
    };
    this.replies = [];
    for (const step of steps) {
      this.unsent = new Set();
      const requests = step.map(({ name, ref }) => {
        const id = token();
        const input = { id, city: id, text: id, sum: id, value: this.count % 2 ? 0 : id };
        return request(name, input, { fresh: `r${this.count}`, reused: name, none: undefined }[ref]);
      });
      this.replies.push([token(), ...requests]);
      if (step.some(({ name }) => name === 'pay' || name === 'question')) {
        return { produced, trouble: 'none' };
      }
    }
    this.unsent = new Set();
    const pause = hold();
    const first = token();
    const middle = { none: [], fail: [pause, new Error('overloaded')] }[trouble] ?? [pause];
    this.replies.push([first, ...middle, token()]);
    return { produced, trouble, pause, first };
  }

  /** Gives the names of what was played. */
  async play(action) {
    const { kind, pick } = action;
    if (kind === 'reload') {
      return this.reload();
    }
    const { chat } = this;
    const questions = chat.messages.filter(({ role }) => role === 'user');
    const question = questions[pick % questions.length];
    const names = kind === 'settle' ? await this.settleCalls(pick) : [kind];
    if (!names.length || (!question && (kind === 'edit' || kind === 'regenerate'))) {
      return [];
    }

    // After a nudge or a failure, the SDK aims `sendMessage()` at the old approval, so only nudges work from then on.
    this.nudges ||= pick > 9;
    const { produced, trouble, pause, first } = this.script(action);
    const turn = {
      send: () => chat.sendMessage({ text: this.token() }),
      attach: () => chat.sendMessage({ text: this.token(), files: [FILE] }),
      settle: () => chat.sendMessage(this.nudges ? { text: '' } : undefined),
      edit: () => chat.sendMessage({ text: this.token(), messageId: question.id }),
      regenerate: () => chat.regenerate({ messageId: question.id }),
    }[kind]();

    if (trouble !== 'none') {
      await until(() => expect(chat.answer).toContain(first));
    }
    if (trouble === 'drop') {
      this.server.drop();
    }
    if (trouble.startsWith('stop')) {
      await chat.stop();
    }
    if (trouble === 'reload-midway') {
      await this.reloadMidway(pause);
    }
    if (trouble === 'stop-late') {
      this.lateTurns.push(pause);
    } else {
      pause?.release();
    }
    await turn;
    this.chat.messages = this.chat.messages.filter(({ parts }) => parts[0]?.text !== '');
    this.nudges ||= kind === 'settle' && trouble === 'fail';

    const isLost = trouble === 'fail' || trouble.startsWith('stop');
    if (isLost) {
      for (const token of produced) {
        this.lost.add(token);
      }
    }
    expect(this.chat.status, this.chat.error?.message).toBe(trouble === 'fail' ? 'error' : 'ready');
    // Stop does not halt the agent. A failed resume stores nothing, not even text that rode in it.
    const wasResume = this.server.turns.findLast(({ headers }) => !headers['x-genkit-stream-id']).data.resume;
    this.isAhead = trouble.startsWith('stop') || (trouble === 'fail' && !!wasResume);
    this.wasStopped = trouble.startsWith('stop');
    if (trouble !== 'stop-late') {
      const { prompt } = this;
      for (const late of this.lateTurns.splice(0)) {
        late.release();
      }
      await until(() => expect(this.inFlight).toBe(0));
      this.prompt = prompt;
    }
    return [...names, trouble.replace('-late', '')];
  }

  /** Answers every open call, or retries a resume that failed. */
  async settleCalls(pick) {
    const { chat } = this;
    const { lastMessage } = chat;
    // After Stop the server has closed the calls; the user goes on with a message.
    if (!lastMessage?.metadata?.genkit?.open?.length || this.wasStopped) {
      return [];
    }
    const names = [];
    for (const [index, card] of lastMessage.parts.filter(getInterrupt).entries()) {
      const choice = (pick + index) % 3;
      if (card.state === 'approval-requested') {
        await chat.decide(card, { approved: choice > 0, ...(choice === 0 && { reason: 'no' }) });
        if (choice > 0) {
          this.approved.add(card.input.id);
        }
        names.push(choice > 0 ? 'approve' : 'deny');
      } else {
        await chat.respond(
          card,
          [{ output: 'yes' }, { output: false }, { state: 'output-error', errorText: 'broke' }][choice],
        );
        names.push('answer');
      }
    }
    return names.length ? names : ['retry'];
  }

  async reopened(storage) {
    const { chat, server } = this;
    this.config = { ...this.config, storage };
    if (this.hasStore) {
      return reload(server, chat, this.config, { autoSend: false });
    }
    return chatWith(server, this.config, { id: chat.id, messages: viaJson(chat.messages), autoSend: false });
  }

  async reload() {
    if (this.isAhead) {
      return [];
    }
    this.chat = await this.reopened(this.config.storage);
    return ['reload'];
  }

  async reloadMidway(pause) {
    const left = this.chat;
    const storage = new MemoryStorage(this.config.storage);
    await left.stop();
    this.chat = await this.reopened(storage);
    const resumed = this.chat.resumeStream();
    await sleep(2);
    pause.release();
    await resumed;
  }

  async check() {
    const { chat, server, prompt } = this;
    expect(this.problem).toBeUndefined();
    const paid = server.runs.filter(({ name }) => name === 'pay').map(({ input }) => input.id);
    expect(paid, 'only approved tools ran, each once').toEqual(
      [...new Set(paid)].filter((id) => this.approved.has(id)),
    );

    const screen = this.kept(chat.messages);
    if (prompt) {
      const isEarlier = (token) => !this.lost.has(token) && !this.unsent.has(token);
      const shown = tokensIn(screen.map(({ parts }) => parts.map(({ text, input }) => text ?? input?.id)));
      const told = tokensIn(prompt.map(({ content }) => content.map(traceOf)));

      expect(told.filter(isEarlier), 'the model was told what the screen shows').toEqual(shown.filter(isEarlier));
    }
    if (!this.hasStore || this.isAhead) {
      return;
    }

    const { messages, custom } = await transportTo(server, { needsApproval: ['pay'] }).loadChat(chat.id);
    if (messages.length) {
      await sdk.validateUIMessages({ messages: viaJson(messages) });
    }
    expect(this.kept(messages), 'a restore equals the screen').toEqual(screen);
    const notes = screen.flatMap(({ parts }) => parts).filter(({ type }) => type === 'tool-note');
    expect((custom?.notes ?? []).filter((text) => !this.lost.has(text))).toEqual(notes.map(({ input }) => input.text));
  }

  /** What a person sees, without the steps of requests that failed or were stopped. */
  kept(messages) {
    return viaJson(messages).flatMap(({ id, role, parts }) => {
      const steps = [[]];
      for (const { type, text, url, filename, state, input, output, errorText, toolCallId } of parts) {
        if (type === 'step-start') {
          steps.push([]);
        }
        steps.at(-1).push({ type, text, url, filename, input, output, errorText, state: toolCallId && state });
      }
      const kept = steps
        .filter((step) => !tokensIn(step.map(({ text }) => text)).some((token) => this.lost.has(token)))
        .flat();
      return kept.length ? { id, role, parts: kept } : [];
    });
  }

  end() {
    for (const late of this.lateTurns) {
      late.release();
    }
    this.server.close();
  }
}

const tokensIn = (value) => JSON.stringify(value).match(/<\d+>/g) ?? [];
const traceOf = ({ text, toolRequest, toolResponse }) =>
  text ?? toolRequest?.input.id ?? toolResponse?.output?.userMessage;

function expectValidHistory(prompt, report) {
  const callsIn = (message, kind) =>
    (message?.content ?? [])
      .flatMap((part) => (part[kind] ? `${part[kind].name}#${part[kind].ref}` : []))
      .sort()
      .join();
  const isValid = prompt.every(
    (message, index) => callsIn(message, 'toolRequest') === callsIn(prompt[index + 1], 'toolResponse'),
  );
  if (!isValid || prompt[0].role !== 'user') {
    report(`a request lacks its response: ${JSON.stringify(prompt)}`);
  }
}
