import type { UIMessage } from 'ai';
import type { Agent, SessionStore } from 'genkit/beta';
import type { GenkitPluginV2 } from 'genkit/plugin';
import { isChatListStore } from '../../formats/chat-list-store';
import type { ChatList, ListChatsOptions, PageOptions } from '../../formats/chat-wire';
import { GenkitChatError } from '../../genkit/genkit-chat-error';
import type { LoadedChat } from '../../history/genkit-ui-message';
import { loadedChatOf } from '../../history/restore';
import type { NeedsApproval } from '../../translate/needs-approval';
import { copyAsJson } from '../../util/json';
import { storeForAgent } from './agent/agent-store';
import { ChatAgent } from './agent/chat-agent';
import { innerMiddleware, outerMiddleware, pluginOf } from './agent/middleware';
import { type CurrentCall, scope } from './agent/scope';
import { callerOf } from './caller';
import { Engine } from './engine/engine';
import { OwnRuns } from './engine/own-runs';
import { clientViewOf } from './engine/view/client-view';
import { ErrorMask } from './errors';
import { createHandler } from './http/handler';
import { validate } from './http/read-body';
import { IdSchema } from './http/schemas';
import { type ChatAuth, type ChatServerOptions, withDefaults } from './options';
import { turnStoreOf } from './store/session-store-adapter';
import { UserChats } from './user-chats';

/** What `createChatServer` gives. The methods for server code take the signed-in user as `auth`, as `authenticate` gives it. */
export interface ChatServer<State = unknown, Auth extends ChatAuth = ChatAuth> {
  /** The `store` for the agent. */
  store: SessionStore<State>;
  /** The list for the agent's `use`, with the app's own middleware inside it. A sub-agent that uses it too streams into its call's card. */
  middleware<Own extends unknown[]>(...own: Own): (Own[number] | { name: string })[];
  /** A Genkit plugin that registers our two middlewares, so that a `.prompt` file can name them in its `use`. */
  plugin(): GenkitPluginV2;
  /** Inside a tool: its chat, a key for this call, and what it last asked the user. Anywhere else it throws. */
  currentCall(): CurrentCall;
  /** The agent's route. Mount it for POST on its path and on every path below, and with `files` for GET too. */
  handler<AgentState>(agent: Agent<AgentState>): (request: Request) => Promise<Response>;
  /** A chat as it was on the screen, for rendering on the server. A new chat is empty. */
  loadChat<UI_MESSAGE extends UIMessage = UIMessage, AgentState = State>(
    chatId: string,
    options: { agent: Agent<AgentState>; auth?: Auth | null; needsApproval?: NeedsApproval } & PageOptions,
  ): Promise<LoadedChat<UI_MESSAGE>>;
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
  options: ChatServerOptions<State, Auth>,
): ChatServer<State, Auth> {
  const { store, streamManager, authenticate, waitUntil, heartbeatMs, maxRequestBytes, files, allowFileUrl } =
    withDefaults(options);
  const errors = new ErrorMask(options.onError);
  const listStore = isChatListStore(store) ? store : undefined;
  // The server passes the custom state through without looking at it.
  const sessions = store as SessionStore;
  const turnStore = turnStoreOf(sessions, errors.report);
  const hasUsers = authenticate !== undefined;
  const engine = new Engine({
    store: turnStore,
    streamManager,
    errors,
    heartbeatMs,
    keepsVersions: listStore !== undefined,
    fileStore: files,
    // The context holds what `authenticate` gave.
    allowsUrl:
      files || allowFileUrl ? (url, { context }) => allowFileUrl?.(url, { auth: context.auth as Auth }) : undefined,
    // The turn runs whether or not the host takes its promise.
    waitUntil: (turn) => void (async () => waitUntil?.(turn))().catch(errors.report),
  });
  const ownRuns = new OwnRuns(sessions, turnStore, engine.deadTurns, hasUsers);
  const outer = outerMiddleware(ownRuns.assertIsFree);
  const list = new UserChats(listStore, engine, files);
  const callerFor = (auth: Auth | null | undefined) => callerOf(auth, { hasUsers, errors });
  const signIn = async (request: Request) => callerFor(await authenticate?.(request));
  const chatAgentOf = <AgentState>(agent: Agent<AgentState>) => new ChatAgent(agent as Agent, errors);
  const idOf = (chatId: string) => validate(IdSchema, chatId);

  return {
    store: storeForAgent(sessions, ownRuns.save) as SessionStore<State>,
    middleware: (...own) => [outer, ...own, innerMiddleware],
    plugin: () => pluginOf([outer, innerMiddleware]),
    currentCall,
    handler: (agent) =>
      createHandler({ agent: chatAgentOf(agent), engine, list, errors, heartbeatMs, maxRequestBytes, files, signIn }),

    async loadChat<UI_MESSAGE extends UIMessage, AgentState>(
      chatId: string,
      {
        agent,
        auth,
        needsApproval,
        limit,
        before,
      }: { agent: Agent<AgentState>; auth?: Auth | null; needsApproval?: NeedsApproval } & PageOptions,
    ) {
      const chatAgent = chatAgentOf(agent);
      const chat = engine.chat(idOf(chatId), { ...callerFor(auth), agentName: chatAgent.name });
      const view = await clientViewOf(chat, chatAgent, await chat.latest(), { limit, before });
      const loaded = loadedChatOf(copyAsJson(view), needsApproval);
      // As with `useChat<UI_MESSAGE>`, the caller vouches for the types of its agent's tools and state.
      return loaded as LoadedChat<UI_MESSAGE>;
    },
    listChats: async (page, caller) => list.page(callerFor(caller?.auth), page ?? {}),
    renameChat: async (chatId, title, caller) => list.rename(idOf(chatId), title, callerFor(caller?.auth)),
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
