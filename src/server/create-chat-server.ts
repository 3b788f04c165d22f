import type { UIMessage } from 'ai';
import type { Agent, SessionStore } from 'genkit/beta';
import type { GenkitPluginV2 } from 'genkit/plugin';
import {
  CATALOG,
  type ChatCatalog,
  type ChatMetadata,
  type FindChatsOptions,
  type FoundChats,
  isChatListStore,
} from '../formats/chat-list';
import type { ChatList, ListChatsOptions, PageOptions } from '../formats/chat-wire';
import { type FileStore, FOR_CHATS_OF } from '../formats/files';
import { GenkitChatError } from '../genkit/errors';
import type { Artifact } from '../genkit/protocol';
import type { LoadedChat } from '../history/genkit-ui-message';
import { toLoadedChat } from '../history/restore';
import type { NeedsApproval } from '../translate/needs-approval';
import { copyAsJson } from '../util/json';
import { InOrder } from '../util/waiting';
import { ChatAgent } from './agent/chat-agent';
import { createPlugin, innerMiddleware, outerMiddleware } from './agent/middleware';
import { type CurrentCall, scope, storeForAgent } from './agent/scope';
import { toWrittenChunk, type WritablePart } from './agent/writes';
import { identifyCaller } from './caller';
import { Engine } from './engine/engine';
import { OwnRuns } from './engine/own-runs';
import { checkUpdate, type StateUpdate, updateState } from './engine/update-state';
import { readClientView } from './engine/view';
import { repeat } from './engine/work';
import { badRequest, ErrorMask } from './errors';
import { createHandler } from './handler';
import { createChat, type NewChat } from './import/create-chat';
import { UserQuota } from './limits';
import { UserChats } from './list';
import { withTextForNesting } from './nested-values';
import { type ChatAuth, type ChatServerOptions, checkDrainTime, DEFAULT_DRAIN_MS, withDefaults } from './options';
import { IdSchema, validate } from './request-body';
import { type SendInput, Sending, type SendOptions, type SentTurn } from './send';
import { toTurnStore } from './session-store';

/** What `createChatServer` gives. The methods for server code take the signed-in user as `auth`, as `authenticate` gives it. */
export interface ChatServer<State = unknown, Auth extends ChatAuth = ChatAuth> {
  /** The `store` for the agent. */
  store: SessionStore<State>;
  /** The list for the agent's `use`, with the app's own middleware inside it. A sub-agent that uses it too streams into its call's card. */
  middleware<Own extends unknown[]>(...own: Own): (Own[number] | { name: string })[];
  /** A Genkit plugin that registers our two middlewares, so that a `.prompt` file can name them in its `use`. */
  plugin(): GenkitPluginV2;
  /** Inside a tool: its chat and that chat's files, a key for this call, and what it last asked the user. Anywhere else it throws. */
  currentCall(): CurrentCall;
  /** In a tool or middleware: adds a part to the answer on the screen. The model never gets it. Outside a turn it throws. */
  write<UI_MESSAGE extends UIMessage = UIMessage<Record<string, unknown>>>(
    part: WritablePart<NoInfer<UI_MESSAGE>>,
  ): void;
  /** The agent's route. Mount it for POST on its path and on every path below, and with `files` for GET too. */
  handler<AgentState>(agent: Agent<AgentState>): (request: Request) => Promise<Response>;
  /** A chat as it was on the screen, for rendering on the server. A new chat is empty. */
  loadChat<UI_MESSAGE extends UIMessage = UIMessage, AgentState = State>(
    chatId: string,
    options: { agent: Agent<AgentState>; auth?: Auth | null; needsApproval?: NeedsApproval } & PageOptions,
  ): Promise<LoadedChat<UI_MESSAGE>>;
  /** Starts a turn from server code, as a request would. It resolves once the turn is stored, so behind a running turn it waits. */
  send<UI_MESSAGE extends UIMessage = UIMessage, AgentState = State>(
    chatId: string,
    input: SendInput,
    options: SendOptions<Auth, AgentState>,
  ): Promise<SentTurn<UI_MESSAGE>>;
  /** Stops the chat's turn, on whichever instance it runs. */
  stop(chatId: string, options?: { auth?: Auth | null }): Promise<void>;
  /** On Postgres, takes over all the turns whose instance has died, and gives their number. It needs the `recovery` option. */
  recover(): Promise<number>;
  /** Refuses new turns from now on, and waits for the running ones, for 8 seconds by default. Those that are left are released. */
  drain(options?: { timeoutMs?: number }): Promise<void>;
  /** For a process that lives on: sets how long SIGTERM waits for running turns, and recovers at each heartbeat. Gives a function that undoes that. */
  supervise(options?: { timeoutMs?: number }): () => void;
  /** One page of any user's chats, for server code alone: it checks no user. It needs `postgresStore`. */
  findChats(filter?: FindChatsOptions): Promise<FoundChats>;
  /** Makes a chat from UI messages, with no turn: an import, a fork or a chat that begins with a state. */
  createChat<AgentState = State>(
    chatId: string,
    content: NewChat,
    options: { agent: Agent<AgentState>; auth?: Auth | null },
  ): Promise<void>;
  /** Merges keys into a chat's metadata, where `null` removes one. It needs `postgresStore`. */
  updateChat(chatId: string, change: { metadata: ChatMetadata }, options?: { auth?: Auth | null }): Promise<void>;
  /** Replaces the custom state, and replaces or adds artifacts by name. It waits for a running turn. */
  updateChat<AgentState = State>(
    chatId: string,
    change: { custom?: NoInfer<AgentState>; artifacts?: Artifact[]; metadata?: ChatMetadata },
    options: { agent: Agent<AgentState>; auth?: Auth | null },
  ): Promise<void>;
  /** One page of the user's chats, latest turn first. */
  listChats(page: ListChatsOptions | undefined, options: { auth: Auth | null }): Promise<ChatList>;
  /** Gives a chat a title of at most 200 characters. */
  renameChat(chatId: string, title: string, options: { auth: Auth | null }): Promise<void>;
  /** Stops a chat's turn and removes all of it. */
  deleteChat(chatId: string, options: { auth: Auth | null }): Promise<void>;
}

/**
 * A route for a Genkit agent that stores each turn from its first moment. A turn then survives its client, Stop stops
 * it, two never run together, and an approved tool runs at most once.
 *
 * @example
 * export const chats = createChatServer({ store: postgresStore(pool), authenticate });
 * export const agent = ai.defineAgent({ name: 'assistant', store: chats.store, use: chats.middleware() });
 * export const POST = chats.handler(agent); // app/api/chat/[[...path]]/route.ts
 */
export function createChatServer<State = unknown, Auth extends ChatAuth = ChatAuth>(
  given: ChatServerOptions<State, Auth>,
): ChatServer<State, Auth> {
  // The server passes the custom state and the app's `auth` through without looking at them.
  const options = withDefaults(given as unknown as ChatServerOptions);
  const { store, authenticate, waitUntil, heartbeatMs, maxRequestBytes } = options;
  const errors = new ErrorMask(options.onError);
  const listStore = isChatListStore(store) ? store : undefined;
  const catalog: ChatCatalog | undefined = Reflect.get(store, CATALOG);
  const files: FileStore | undefined =
    Reflect.get(options.files ?? {}, FOR_CHATS_OF)?.(catalog, options.files) ?? options.files;
  const hasUsers = authenticate !== undefined;
  const rules = { ...options, files, errors, catalog, keepsVersions: listStore !== undefined };
  const engine = new Engine({
    ...rules,
    store: toTurnStore(store, errors.report),
    // The turn runs whether or not the host takes its promise.
    waitUntil: (turn) => void (async () => waitUntil?.(turn))().catch(errors.report),
  });
  const sessions = withTextForNesting(store);
  const ownRuns = new OwnRuns(sessions, engine, { needsApproval: options.needsApproval, errors, hasUsers });
  const outer = outerMiddleware(ownRuns);
  const list = new UserChats(listStore, engine, { files, catalog });
  const callerFor = (auth: ChatAuth | null | undefined) => identifyCaller(auth, { hasUsers, errors });
  const signIn = async (request: Request) => callerFor(await authenticate?.(request));
  const watches = new UserQuota(options.limits, 'watchesPerUser');
  const route = {
    engine,
    list,
    errors,
    heartbeatMs,
    maxRequestBytes,
    files,
    signIn,
    watches,
    hasGuests: Boolean(options.access),
  };
  const updates = new InOrder();
  const idOf = (chatId: string) => validate(IdSchema, chatId);

  function wrapAgent<AgentState>(agent: Agent<AgentState>): ChatAgent {
    const chatAgent = new ChatAgent(agent as Agent, errors);
    engine.recovery.agents.set(chatAgent.name, chatAgent);
    return chatAgent;
  }

  async function updateChat<AgentState>(
    chatId: string,
    change: StateUpdate & { metadata?: ChatMetadata },
    { agent, auth }: { agent?: Agent<AgentState>; auth?: Auth | null } = {},
  ): Promise<void> {
    const { custom, artifacts, metadata } = change ?? {};
    const caller = callerFor(auth);
    const updateMetadata = () => list.update(idOf(chatId), metadata, caller);
    if (custom === undefined && artifacts === undefined) {
      return updateMetadata();
    }
    if (!agent) {
      throw badRequest('updateChat needs the agent, to change custom or artifacts.');
    }
    const chatAgent = wrapAgent(agent);
    const chat = engine.chat(idOf(chatId), { ...caller, agentName: chatAgent.name }, 'write');
    const checking = checkUpdate(chat, chatAgent, { custom, artifacts }, options.limits).then(async (update) => {
      await (metadata !== undefined && updateMetadata());
      return update;
    });
    // It takes its place at once, so that of two updates the later wins. A refusal does not wait for that place.
    await Promise.all([checking, updates.run(chatId, async () => updateState(chat, await checking, options.limits))]);
  }

  // As with `useChat<UI_MESSAGE>`, a caller of `loadChat` or `send` vouches for the types of its agent's tools and state.
  return {
    store: storeForAgent(sessions, ownRuns) as SessionStore<State>,
    middleware: (...own) => [outer, ...own, innerMiddleware],
    plugin: () => createPlugin([outer, innerMiddleware]),
    currentCall,
    write,
    handler: (agent) => createHandler({ ...route, agent: wrapAgent(agent) }),

    async loadChat(chatId, { agent, auth, needsApproval, limit, before }) {
      const chatAgent = wrapAgent(agent);
      const chat = engine.chat(idOf(chatId), { ...callerFor(auth), agentName: chatAgent.name }, 'read');
      const view = await readClientView(chat, chatAgent, await chat.latest(), { limit, before });
      return toLoadedChat(copyAsJson(view), needsApproval) as never;
    },
    async send(chatId, input, { agent, auth, body = {}, ...rest }) {
      const chatAgent = wrapAgent(agent);
      const { context, userId } = callerFor(auth);
      const caller = { userId, agentName: chatAgent.name, context: { ...context, body: copyAsJson(body) } };
      const chat = engine.chat(idOf(chatId), caller, 'write');
      return new Sending(engine, errors, chat, chatAgent, rest).send(input) as never;
    },
    async stop(chatId, caller) {
      await engine.stop(engine.chat(idOf(chatId), callerFor(caller?.auth), 'write'), undefined);
    },

    recover: () => engine.recover(),
    drain: async (limits) => engine.work.drain(checkDrainTime(limits)),
    supervise(limits) {
      engine.work.sigtermMs = checkDrainTime(limits);
      const undoSignal = engine.work.holdSigterm();
      const undoTimer = repeat(() => engine.recover().catch(errors.report), heartbeatMs);
      return () => {
        engine.work.sigtermMs = DEFAULT_DRAIN_MS;
        undoTimer();
        undoSignal();
      };
    },

    listChats: async (page, caller) => list.page(callerFor(caller?.auth), page ?? {}),
    findChats: async (filter) => list.find(filter ?? {}),
    renameChat: async (chatId, title, caller) => list.rename(idOf(chatId), title, callerFor(caller?.auth)),
    async createChat(chatId, content, { agent, auth }) {
      const chatAgent = wrapAgent(agent);
      const caller = callerFor(auth);
      // An id that is taken is told as that, whoever has it.
      const chat = engine.chat(idOf(chatId), { ...caller, agentName: chatAgent.name }, undefined);
      await createChat(chat, chatAgent, content, { ...rules, open: (id) => engine.chat(id, caller, 'read') });
    },
    updateChat,
    deleteChat: async (chatId, caller) => list.delete(idOf(chatId), callerFor(caller?.auth)),
  };
}

function currentCall(): CurrentCall {
  const call = scope.getStore()?.call;
  if (!call) {
    throw new GenkitChatError(
      'FAILED_PRECONDITION',
      'chats.currentCall() works only inside a tool, in a turn of the chat server.',
    );
  }
  return { ...call };
}

function write(part: unknown): void {
  const writeToTurn = scope.getStore()?.write;
  if (!writeToTurn) {
    throw new GenkitChatError(
      'FAILED_PRECONDITION',
      'chats.write() works only in a tool or middleware, in a turn of the chat server.',
    );
  }
  writeToTurn(toWrittenChunk(part));
}
