import * as sdk from 'ai';
import fc from 'fast-check';
import { getInterrupt } from 'genkit-chat-transport';
import { expect } from 'vitest';
import { hold, viaJson } from '../support/agent';
import { textOf, until } from '../support/chat';

const call = fc.record({
  name: fc.constantFrom('forecast', 'identity', 'note', 'crash', 'question', 'pay', 'pay', 'pay'),
  ref: fc.constantFrom('fresh', 'reused', 'none'),
});

/** Which tab does what through which instance, the tool steps that the model then takes, and what befalls the turn. */
export const moves = fc.record({
  tab: fc.constantFrom(0, 0, 0, 1, 2),
  instance: fc.nat(1),
  kind: fc.constantFrom(
    'send',
    'send',
    'attach',
    'answer',
    'answer',
    'answer',
    'regenerate',
    'edit',
    'retry',
    'reload',
    'switch',
    'delete',
    'update',
    'fork',
  ),
  pick: fc.nat(11),
  steps: fc.array(fc.array(call, { minLength: 1, maxLength: 3 }), { maxLength: 2 }),
  trouble: fc.constantFrom(
    'none',
    'none',
    'fail',
    'fail-at-once',
    'stop',
    'stop',
    'stop-at-once',
    'sdk-stop',
    'drop',
    'reload-midway',
    'kill',
    'rival',
    'steer',
  ),
});

const FILE = { type: 'file', filename: 'a.png', mediaType: 'image/png', url: 'data:image/png;base64,AAAA' };
const MIDWAY = ['stop', 'sdk-stop', 'drop', 'reload-midway', 'kill', 'rival', 'steer'];
/** After these, plain `useChat` may lag until the chat is loaded again. */
const MAY_LAG = ['sdk-stop', 'kill', 'rival', 'steer'];

const tokensIn = (value) => JSON.stringify(value).match(/<\d+>/g) ?? [];
/** A stored file is a reference in server code and a URL in a page, and its sender may still show its data. */
const fileOf = (url) => (url === FILE.url || /^genkit-file:|\/files\//.test(url) ? 'the file' : url);
const summaryIn = ([{ content }]) => /Summary: .*/.exec(content[0].text)?.[0];
const forksIn = (messages) => messages.filter(({ metadata }) => metadata?.genkit?.version);
/** The versions of a question share its id. */
const nameVersion = (message) =>
  message.role === 'user' ? `${message.id} ${message.metadata?.genkit?.version?.index}` : message.id;
const questionsIn = (messages) => messages.filter(({ role }) => role === 'user').map(textOf);

/** What a person sees. A transport cannot write to a question, so plain `useChat` gets its arrows only with a load. */
const viewOf = (messages, { allowsLag }) =>
  viaJson(
    messages.map(({ id, role, parts, metadata: { genkit } = {} }) => ({
      id,
      role,
      marks: [
        genkit?.stopped && 'stopped',
        genkit?.steered && 'steered',
        genkit?.error,
        !(allowsLag && role === 'user') && genkit?.version,
      ].filter(Boolean),
      parts: parts.map(({ type, text, url, filename, state, input, output, errorText, toolCallId, data }) => ({
        ...{ type, text, url: url && fileOf(url), filename, input, output, errorText, toolCallId, data },
        state: toolCallId && state,
      })),
    })),
  );

/** Three tabs on one chat. It plays moves, and checks after each that the chat is still one conversation. */
export class Conversation {
  tabs = [];
  stored = [];
  approved = new Set();
  lastPrompt = [];
  /** Those that a fork began with, which no edit takes back. */
  importedNotes = [];
  /** For each version, the questions of the latest branch that had it. */
  branches = new Map();

  static async start(cluster, Tab) {
    const self = Object.assign(new Conversation(), { cluster, Tab, allowsLag: Tab.name === 'PlainTab' });
    await self.begin();
    return self;
  }

  /** Moves all tabs to a new chat, which is empty or made of `content`. */
  async begin(content?) {
    for (const tab of this.tabs) {
      tab.close();
    }
    this.chatId = crypto.randomUUID();
    this.importedNotes = content?.custom?.notes ?? [];
    await (content && this.onServer(({ chats }, caller) => chats.createChat(this.chatId, content, caller)));
    this.tabs = [0, 1, 2].map((index) => new this.Tab(this.cluster, this.chatId, `tab-${index}`));
    await Promise.all(this.tabs.map((tab) => tab.load()));
  }

  /** Gives the names of what was played. */
  async play(move) {
    const { cluster } = this;
    const tab = this.tabs[move.tab];
    const wasCurrent = this.isCurrent(tab);
    tab.home = move.instance;
    cluster.lastCall = undefined;
    cluster.prompts = [];
    const action = this.actionFor(tab, move);
    if (!action) {
      return [];
    }

    const trouble = action.isTurn ? move.trouble : 'none';
    const failure = { fail: 'midway', 'fail-at-once': 'at-once' }[trouble];
    const inModel = cluster.script(move.steps, { isTroubled: MIDWAY.includes(trouble), failure });
    cluster.inTool = action.approves && move.pick % 2 && MIDWAY.includes(trouble) ? hold() : undefined;
    const pause = cluster.inTool ?? inModel;

    const acting = action.run();
    if (trouble === 'stop-at-once') {
      await tab.stop();
    }
    const isPaused = pause && (await Promise.race([pause.reached.then(() => true), acting.then(() => false)]));
    const rivalQuestions = isPaused ? await this.cause(trouble, { tab, move, pause, inModel }) : [];
    pause?.release();
    inModel?.release();
    await acting;
    await this.settled();

    const befell = isPaused || !MIDWAY.includes(trouble) ? trouble : 'none';
    await this.check({
      tab,
      action,
      rivalQuestions,
      mustEqual: (wasCurrent || move.kind === 'reload') && !MAY_LAG.includes(befell),
    });
    return [
      ...action.names,
      befell,
      ...(isPaused && cluster.inTool ? [`${befell} in a tool`] : []),
      ...(cluster.prompts.some(summaryIn) ? ['compacted'] : []),
      ...(this.stored.some(({ metadata }) => metadata?.genkit?.steered) ? ['steered'] : []),
      ...(wasCurrent ? [] : ['from a tab that is behind']),
    ];
  }

  /** `keeps` lists the questions that must stay, and `asks` the one that must follow. */
  actionFor(tab, { kind, pick }) {
    const { messages } = tab.chat;
    const before = questionsIn(this.stored);
    const turn = { names: [kind], isTurn: true, keeps: before };
    const question = messages.filter(({ role }) => role === 'user').at(pick % questionsIn(messages).length);
    const text = this.cluster.token();
    const storedAt = this.stored.findIndex(({ id }) => id === question?.id);
    const rewound = { ...turn, keeps: storedAt < 0 ? before : questionsIn(this.stored.slice(0, storedAt)) };

    switch (kind) {
      case 'send':
      case 'attach':
        return { ...turn, asks: text, run: () => tab.sendMessage({ text, files: kind === 'attach' ? [FILE] : [] }) };
      case 'edit':
        return question && { ...rewound, asks: text, run: () => tab.sendMessage({ text, messageId: question.id }) };
      case 'regenerate':
        return (
          question &&
          before.length > 0 && {
            ...rewound,
            // A question that another tab has taken away is asked anew or refused, and either loses nothing.
            asks: storedAt < 0 ? undefined : textOf(question),
            run: () => tab.regenerate({ messageId: question.id }),
          }
        );
      case 'retry': {
        const { stopped, error } = messages.at(-1)?.metadata?.genkit ?? {};
        const isUnanswered = messages.at(-1)?.role === 'user' && this.isCurrent(tab);
        return (stopped || error || isUnanswered) && { ...turn, run: () => tab.retry() };
      }
      case 'answer':
        return this.answerFor(tab, pick, turn);
      case 'reload':
        return { names: [kind], keeps: before, run: () => tab.load().then(() => pick % 2 && tab.hook?.loadOlder()) };
      case 'update':
        return before.length > 0 && { names: [kind], keeps: before, isExact: true, run: () => this.update(text, pick) };
      case 'fork':
        return pick < 6 && { names: [kind], keeps: before, isExact: true, leavesLag: true, run: () => this.fork() };
      default:
        return this.cluster.database && this.listActionFor(tab, kind, pick);
    }
  }

  onServer(call, index = 0) {
    const instance = this.cluster.instances[index];
    return call(instance, { agent: instance.agent, auth: { userId: 'ann' }, needsApproval: ['pay'] });
  }

  /** No tab is told, and none may be behind for it. */
  async update(mark, pick) {
    const custom = { ...this.custom, mark };
    await this.onServer(({ chats }, caller) => chats.updateChat(this.chatId, { custom }, caller), pick % 2);
    await this.load();
    expect(this.custom).toEqual(custom);
  }

  async fork() {
    const shown = () =>
      viewOf(this.stored, this).map(({ id, parts }) => [id, parts.filter(({ type }) => type !== 'step-start')]);
    const before = shown();
    await this.begin({ messages: this.stored, custom: this.custom });
    await this.load();
    expect(shown(), 'a fork shows the same').toEqual(before);
  }

  answerFor(tab, pick, turn) {
    const { chat } = tab;
    const open = (chat.lastMessage?.parts ?? []).filter(
      (part) => getInterrupt(part) && part.state !== 'approval-responded',
    );
    if (open.length === 0 || !chat.lastMessage.metadata.genkit.open?.length) {
      return undefined;
    }
    const choices = open.map(
      ({ state }, index) =>
        (state === 'approval-requested' ? ['deny', 'approve', 'approve'] : ['answer', 'answer', 'error'])[
          (pick + index) % 3
        ],
    );
    const run = async () => {
      for (const [index, card] of open.entries()) {
        const { toolCallId, input } = card;
        if (choices[index] === 'approve') {
          this.approved.add(input.id);
        }
        const result =
          choices[index] === 'error' ? { state: 'output-error', errorText: 'broke' } : { output: index % 2 === 0 };
        await (card.approval
          ? chat.addToolApprovalResponse({ id: card.approval.id, approved: choices[index] === 'approve' })
          : chat.addToolOutput({ tool: sdk.getToolName(card), toolCallId, ...result }));
      }
      await chat.settled();
    };
    return { ...turn, names: choices, approves: choices.includes('approve'), run };
  }

  listActionFor(tab, kind, pick) {
    if (kind === 'delete') {
      const run = async () => {
        await tab.transport.deleteChat(this.chatId);
        // As the focus would.
        await Promise.all(this.tabs.map(({ hook }) => hook?.resumeStream()));
        // Such a page keeps its messages, and says that the chat is gone.
        for (const each of this.tabs.filter(({ hook }) => hook)) {
          await until(() => expect(each.hook.getState().error?.reason).toBe('deleted'));
        }
        await expect(this.load()).rejects.toMatchObject({ reason: 'deleted' });
        await this.begin();
      };
      return pick < 4 && this.stored.length > 0 && { names: [kind], keeps: [], isExact: true, leavesLag: true, run };
    }
    const forks = forksIn(this.stored);
    const switchesAt = pick % forks.length;
    const fork = forks[switchesAt];
    const run = () => tab.switchVersion(fork.id, pick % fork.metadata.genkit.version.count);
    return fork && { names: [kind], switchesAt, run };
  }

  /** Gives the questions that another tab has sent. */
  async cause(trouble, { tab, move, pause, inModel }) {
    const { cluster } = this;
    if (pause === inModel) {
      await until(() => expect(tab.chat.messages.map(textOf).join()).toContain(pause.shown));
    }
    const rival = this.tabs[(move.tab + 1) % 3];
    switch (trouble) {
      case 'stop': {
        // From another device through the other instance, or from the tab itself.
        rival.home = 1 - move.instance;
        const stopping = move.pick % 3 ? tab.stop() : rival.transport.stop(this.chatId);
        await (pause === inModel
          ? stopping
          : Promise.race([stopping, new Promise((resolve) => setTimeout(resolve, 20))]));
        return [];
      }
      case 'sdk-stop':
        await (tab.hook
          ? Promise.race([tab.stop(), new Promise((resolve) => setTimeout(resolve, 20))])
          : tab.chat.stop());
        return [];
      case 'drop':
        // A connection that is lost before its headers ends in an error, and waits for the user to retry.
        await tab.responded;
        cluster.instances[tab.home].drop();
        tab.home = move.pick % 2;
        return [];
      case 'reload-midway':
        tab.home = move.pick % 2;
        await tab.load();
        return [];
      case 'kill':
        await cluster.kill(tab.home, this.chatId);
        // The dead instance's turn must stay where it is.
        pause.release = () => {};
        return [];
      default: {
        const text = cluster.token();
        rival.home = move.pick % 2;
        const steer = trouble === 'steer' && Boolean(rival.hook);
        this.rivalTurn = rival.sendMessage({ text }, { steer });
        const readTurn = async () => (await cluster.latest(this.chatId)).state.genkitChat.turn;
        await (steer && until(async () => expect((await readTurn()).steeredBy).toHaveLength(1)));
        return [text];
      }
    }
  }

  async settled() {
    await Promise.all(this.tabs.map(({ joining }) => joining));
    const isQueued = this.tabs.some(({ hook }) => hook?.getState().queue.length > 0);
    if (!isQueued) {
      await this.rivalTurn;
    }
    await until(async () => {
      await this.load();
      expect((await this.cluster.latest(this.chatId))?.status).not.toBe('pending');
      expect(this.tabs.filter(({ isBusy }) => isBusy)).toHaveLength(0);
    });
  }

  async load() {
    const { messages, custom } = await this.onServer(({ chats }, caller) => chats.loadChat(this.chatId, caller));
    Object.assign(this, { stored: messages, custom });
  }

  isCurrent(tab) {
    return JSON.stringify(viewOf(tab.chat.messages, this)) === JSON.stringify(this.storedFor(tab));
  }

  /** A tab that loads pages has the end of the chat, from some question on. */
  storedFor({ chat }) {
    const start = this.stored.findIndex(({ id, role }) => id === chat.messages[0]?.id && role === 'user');
    return viewOf(this.stored.slice(this.cluster.isLong ? Math.max(start, 0) : 0), this);
  }

  async check({ tab, action, rivalQuestions, mustEqual }) {
    // A message waits in the hook's queue while a call is open or an error shows. The user takes it back.
    const takenBack = [];
    await until(async () => {
      for (const { hook, chat } of this.tabs.filter(({ hook }) => hook?.getState().queue.length > 0)) {
        const isHeld = hook.getState().error || chat.lastMessage.metadata?.genkit?.open?.length;
        expect(isHeld, 'the queue moves on').toBeTruthy();
        for (const { id, message } of hook.getState().queue) {
          takenBack.push(message.text) && hook.unqueue(id);
        }
      }
      await this.load();
      for (const each of this.allowsLag ? [] : this.tabs) {
        expect(viewOf(each.chat.messages, this), `${each.name} equals the store`).toEqual(this.storedFor(each));
        expect(each.isBusy).toBe(false);
      }
    });
    if (mustEqual && !action.leavesLag) {
      expect(viewOf(tab.chat.messages, this), `a restore equals the screen (${tab.chat.error ?? 'no error'})`).toEqual(
        this.storedFor(tab),
      );
    }
    if (this.stored.length > 0) {
      await sdk.validateUIMessages({ messages: viaJson(this.stored) });
    }
    this.checkQuestions(
      action,
      rivalQuestions.filter((text) => !takenBack.includes(text)),
    );
    this.checkPrompt();
    this.checkPromptsGrow(action);
    this.checkTools();
  }

  checkQuestions({ keeps, asks, isExact, switchesAt }, rivalQuestions) {
    const questions = questionsIn(this.stored);
    if (switchesAt !== undefined) {
      const left = this.branches.get(nameVersion(forksIn(this.stored)[switchesAt]));
      expect(questions, 'a version comes back as it was left').toEqual(left);
    } else {
      const asked = [asks ?? [], rivalQuestions].flat();
      expect(questions.slice(0, keeps.length), 'no question is lost').toEqual(keeps);
      expect(
        questions.filter((text) => asked.includes(text)),
        'each accepted question is stored once',
      ).toEqual(asked);
      if (isExact) {
        expect(questions).toEqual(keeps);
      }
    }
    for (const message of this.stored) {
      this.branches.set(nameVersion(message), questions);
    }
  }

  checkPrompt() {
    const { lastCall, invalidPrompts } = this.cluster;
    expect(invalidPrompts).toEqual([]);
    if (!lastCall) {
      return;
    }
    const told = tokensIn(
      lastCall.prompt.map(({ content }) => content.map(({ text, toolRequest }) => text ?? toolRequest?.input.id)),
    );
    const stored = tokensIn(this.stored.map(({ parts }) => parts.map(({ text, input }) => text ?? input?.id)));
    const replied = tokensIn(lastCall.reply);
    const summarised = tokensIn(summaryIn(lastCall.prompt) ?? '');
    const whole = told.slice(summarised.length);
    // A summary inside a turn has that turn's question, which the prompt has too.
    expect([...new Set(told)], "the model's prompt matches the store").toEqual(
      stored.filter((token) => !replied.includes(token)),
    );
    expect([new Set(whole).size, JSON.stringify(lastCall.prompt).includes('WRITTEN')]).toEqual([whole.length, false]);

    const recent = this.stored.slice(
      this.stored.findIndex((message) => message.role === 'user' && whole.includes(textOf(message))),
    );
    const shown = recent.flatMap(({ parts }) => parts).filter(({ input }) => !input || whole.includes(input.id));
    const given = lastCall.prompt.flatMap(({ content }) => content);
    expect(
      given.filter(({ media }) => media),
      'it has every file',
    ).toHaveLength(shown.filter(({ type }) => type === 'file').length);
    const results = given.flatMap(({ toolResponse }) => toolResponse ?? []);
    for (const [index, { state, output }] of shown.filter(sdk.isToolUIPart).entries()) {
      expect(results[index].output, 'it has every result').toEqual(
        state === 'output-available' ? output : expect.anything(),
      );
    }
  }

  /** Only going back, another version, a delete and a new summary may change how a prompt begins. */
  checkPromptsGrow({ names }) {
    if (['edit', 'regenerate', 'switch', 'delete', 'fork'].includes(names[0])) {
      this.lastPrompt = [];
    }
    for (const prompt of this.cluster.prompts) {
      const parts = viaJson(
        prompt.flatMap(({ role, content }) => content.map(({ metadata, ...part }) => [role, part])),
      );
      if (summaryIn(prompt) !== this.lastSummary) {
        this.lastPrompt = [];
      }
      this.lastSummary = summaryIn(prompt);
      expect(parts.slice(0, this.lastPrompt.length), 'a prompt begins with the one before it').toEqual(this.lastPrompt);
      this.lastPrompt = parts;
    }
  }

  checkTools() {
    const { paid } = this.cluster;
    expect(paid, 'only approved tools ran, each once').toEqual(
      [...new Set(paid)].filter((id) => this.approved.has(id)),
    );
    const cards = this.stored.flatMap(({ parts }) => parts).filter(sdk.isToolUIPart);
    for (const { input, state, errorText } of cards.filter(({ type }) => type === 'tool-pay')) {
      const saysItRan = state === 'output-available' || /unknown/.test(errorText);
      expect(saysItRan, `the card of ${input.id} tells whether it ran`).toBe(paid.includes(input.id));
    }
    const notes = cards
      .filter(({ type, state }) => type === 'tool-note' && state === 'output-available')
      .map(({ input }) => input.text);
    expect((this.custom?.notes ?? []).toSorted(), 'the custom state goes with the messages').toEqual(
      [...new Set([...notes, ...this.importedNotes])].toSorted(),
    );
  }

  end() {
    for (const tab of this.tabs) {
      tab.close();
    }
    this.cluster.paid = [];
  }
}
