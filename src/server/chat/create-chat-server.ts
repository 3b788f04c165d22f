import type { UIMessage } from 'ai';
import type { Agent, SessionStore } from 'genkit/beta';
import type { ChatList, ListChatsOptions } from '../../formats/chat-wire';
import type { LoadedChat } from '../../history/genkit-ui-message';
import { loadedChatOf } from '../../history/restore';
import type { NeedsApproval } from '../../translate/needs-approval';
import { copyAsJson } from '../../util/json';
import { callerOf } from './caller';
import { deleteChat, isChatListStore, listChats, renameChat } from './chat-list';
import { clientViewOf } from './client-view';
import { ErrorMask } from './errors';
import { createHandler } from './http/handler';
import { validate } from './http/read-body';
import { IdSchema } from './http/schemas';
import { assertAreValid, type ChatAuth, type ChatServerOptions, DEFAULT_HEARTBEAT_MS } from './options';
import { ChatAgent, storeForAgent } from './run/chat-agent';
import { innerMiddleware, outerMiddleware } from './run/middleware';
import type { Services } from './services';
import { Snapshots } from './store/snapshots';
import { StoredChat } from './store/stored-chat';
import { Streams } from './stream/streams';
import { LocalTurns } from './turn/local-turns';

/** What `createChatServer` gives. The methods for server code take the signed-in user as `auth`, as `authenticate` gives it. */
export interface ChatServer<State = unknown, Auth extends ChatAuth = ChatAuth> {
  /** The `store` for the agent. */
  store: SessionStore<State>;
  /** The list for the agent's `use`, with the app's own middleware inside it. A sub-agent that uses it too streams into its call's card. */
  middleware<Own extends unknown[]>(...own: Own): (Own[number] | { name: string })[];
  /** The agent's route. Mount it for POST on its path and on every path below. */
  handler<AgentState>(agent: Agent<AgentState>): (request: Request) => Promise<Response>;
  /** A chat as it was on the screen, for rendering on the server. A new chat is empty. */
  loadChat<UI_MESSAGE extends UIMessage = UIMessage, AgentState = State>(
    chatId: string,
    options: { agent: Agent<AgentState>; auth?: Auth | null; needsApproval?: NeedsApproval },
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
  const services = servicesOf(options);
  const chatAgentOf = <AgentState>(agent: Agent<AgentState>) => new ChatAgent(agent as Agent, services.errors);
  const chatOf = (chatId: string, auth: Auth | null | undefined, agentName?: string) =>
    new StoredChat(services, callerOf(services, auth, agentName), validate(IdSchema, chatId));

  return {
    store: storeForAgent(options.store),
    middleware: (...own) => [outerMiddleware, ...own, innerMiddleware],
    handler: (agent) => createHandler(services, chatAgentOf(agent), options),

    async loadChat<UI_MESSAGE extends UIMessage, AgentState>(
      chatId: string,
      { agent, auth, needsApproval }: { agent: Agent<AgentState>; auth?: Auth | null; needsApproval?: NeedsApproval },
    ) {
      const chatAgent = chatAgentOf(agent);
      const chat = chatOf(chatId, auth, chatAgent.name);
      const latest = await chat.latest();
      const loaded = loadedChatOf(latest ? copyAsJson(await clientViewOf(chat, chatAgent, latest)) : {}, needsApproval);
      // As with `useChat<UI_MESSAGE>`, the caller vouches for the types of its agent's tools and state.
      return loaded as LoadedChat<UI_MESSAGE>;
    },
    listChats: async (page, caller) => listChats(services, callerOf(services, caller?.auth, undefined), page ?? {}),
    renameChat: async (chatId, title, caller) => renameChat(chatOf(chatId, caller?.auth), title),
    deleteChat: async (chatId, caller) => deleteChat(chatOf(chatId, caller?.auth)),
  };
}

function servicesOf<State, Auth extends ChatAuth>(options: ChatServerOptions<State, Auth>): Services {
  assertAreValid(options);
  const { store, streamManager = store.streamManager, heartbeatMs = DEFAULT_HEARTBEAT_MS, waitUntil } = options;
  const errors = new ErrorMask(options.onError);
  return {
    // The server passes the custom state through without looking at it.
    snapshots: new Snapshots(store as SessionStore, errors.report),
    list: isChatListStore(store) ? store : undefined,
    streams: new Streams(streamManager),
    turns: new LocalTurns(),
    errors,
    heartbeatMs,
    hasAuthentication: options.authenticate !== undefined,
    // The turn runs whether or not the host takes its promise.
    waitUntil: (turn) => (async () => waitUntil?.(turn))().catch(errors.report),
  };
}
