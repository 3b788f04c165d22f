import type { UIMessage } from 'ai';
import type { Agent, SessionStore } from 'genkit/beta';
import type { GenkitPluginV2 } from 'genkit/plugin';
import type { ChatMetadata, FindChatsOptions, FoundChats } from '../../formats/chat-catalog';
import type { ChatList, ListChatsOptions, PageOptions } from '../../formats/chat-wire';
import type { LoadedChat } from '../../history/genkit-ui-message';
import type { NeedsApproval } from '../../translate/needs-approval';
import type { CurrentCall } from './agent/scope';
import type { ChatAuth } from './hooks';
import type { SendInput, SendOptions, SentTurn } from './server-turns';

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
  /** For a process that lives on: drains on SIGTERM before any other listener runs, and recovers at each heartbeat. Gives a function that undoes that. */
  supervise(options?: { timeoutMs?: number }): () => void;
  /** One page of any user's chats, for server code alone: it checks no user. It needs `postgresStore`. */
  findChats(filter?: FindChatsOptions): Promise<FoundChats>;
  /** Merges keys into a chat's metadata, where `null` removes one. It needs `postgresStore`. */
  updateChat(chatId: string, change: { metadata: ChatMetadata }, options?: { auth?: Auth | null }): Promise<void>;
  /** One page of the user's chats, latest turn first. */
  listChats(page: ListChatsOptions | undefined, options: { auth: Auth | null }): Promise<ChatList>;
  /** Gives a chat a title of at most 200 characters. */
  renameChat(chatId: string, title: string, options: { auth: Auth | null }): Promise<void>;
  /** Stops a chat's turn and removes all of it. */
  deleteChat(chatId: string, options: { auth: Auth | null }): Promise<void>;
}
