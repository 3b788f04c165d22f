import type { Agent, SessionStore } from 'genkit/beta';
import { CATALOG, type ChatCatalog } from '../../formats/chat-catalog';
import { isChatListStore } from '../../formats/chat-list-store';
import { GenkitChatError } from '../../genkit/genkit-chat-error';
import { toLoadedChat } from '../../history/restore';
import { copyAsJson } from '../../util/json';
import { storeForAgent } from './agent/agent-store';
import { ChatAgent } from './agent/chat-agent';
import { createPlugin, innerMiddleware, outerMiddleware } from './agent/middleware';
import { type CurrentCall, scope } from './agent/scope';
import { identifyCaller } from './caller';
import type { ChatServer } from './chat-server';
import { Engine } from './engine/engine';
import { OwnRuns } from './engine/own-runs';
import { readClientView } from './engine/view/client-view';
import { ErrorMask } from './errors';
import type { ChatAuth } from './hooks';
import { createHandler } from './http/handler';
import { validate } from './http/read-body';
import { IdSchema } from './http/schemas';
import { type ChatServerOptions, checkDrainTime, withDefaults } from './options';
import { Sending } from './server-turns';
import { toTurnStore } from './store/session-store-adapter';
import { beforeSigterm, repeat } from './supervise';
import { UserChats } from './user-chats';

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
  const { store, authenticate, waitUntil, heartbeatMs, maxRequestBytes, files } = options;
  const errors = new ErrorMask(options.onError);
  const listStore = isChatListStore(store) ? store : undefined;
  const catalog: ChatCatalog | undefined = Reflect.get(store, CATALOG);
  const hasUsers = authenticate !== undefined;
  const engine = new Engine({
    ...options,
    store: toTurnStore(store, errors.report),
    errors,
    catalog,
    keepsVersions: listStore !== undefined,
    // The turn runs whether or not the host takes its promise.
    waitUntil: (turn) => void (async () => waitUntil?.(turn))().catch(errors.report),
  });
  const ownRuns = new OwnRuns(store, engine, hasUsers);
  const outer = outerMiddleware(ownRuns.assertIsFree);
  const list = new UserChats(listStore, engine, { files, catalog });
  const callerFor = (auth: ChatAuth | null | undefined) => identifyCaller(auth, { hasUsers, errors });
  const signIn = async (request: Request) => callerFor(await authenticate?.(request));
  const idOf = (chatId: string) => validate(IdSchema, chatId);

  function wrapAgent<AgentState>(agent: Agent<AgentState>): ChatAgent {
    const chatAgent = new ChatAgent(agent as Agent, errors);
    engine.recovery.agents.set(chatAgent.name, chatAgent);
    return chatAgent;
  }

  // As with `useChat<UI_MESSAGE>`, a caller of `loadChat` or `send` vouches for the types of its agent's tools and state.
  return {
    store: storeForAgent(store, ownRuns.save) as SessionStore<State>,
    middleware: (...own) => [outer, ...own, innerMiddleware],
    plugin: () => createPlugin([outer, innerMiddleware]),
    currentCall,
    handler: (agent) =>
      createHandler({ agent: wrapAgent(agent), engine, list, errors, heartbeatMs, maxRequestBytes, files, signIn }),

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
      const timeoutMs = checkDrainTime(limits);
      const undoSignal = beforeSigterm(() => engine.work.drain(timeoutMs));
      const undoTimer = repeat(() => engine.recover().catch(errors.report), heartbeatMs);
      return () => {
        undoTimer();
        undoSignal();
      };
    },

    listChats: async (page, caller) => list.page(callerFor(caller?.auth), page ?? {}),
    findChats: async (filter) => list.find(filter ?? {}),
    renameChat: async (chatId, title, caller) => list.rename(idOf(chatId), title, callerFor(caller?.auth)),
    updateChat: async (chatId, change, caller) => list.update(idOf(chatId), change?.metadata, callerFor(caller?.auth)),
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
