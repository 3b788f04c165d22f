import type { ChatTransport, FileUIPart, UIMessage, UIMessageChunk } from 'ai';
import { type ChatList, ChatListSchema, type ListChatsOptions, type PageOptions } from '../formats/chat-wire';
import { withAllFileUrls } from '../formats/files';
import { GenkitChatError, toChatError, unexpectedBody } from '../genkit/errors';
import { readSnapshot } from '../genkit/get-snapshot';
import { createPost } from '../genkit/post';
import type { LoadedChat } from '../history/genkit-ui-message';
import { toLoadedChat } from '../history/restore';
import { read } from '../util/schema';
import { nextTask } from '../util/waiting';
import { callAction, requestStop } from './chat-actions';
import { prepareTurn } from './command';
import { type GenkitChatTransportConfig, sessionIdOf } from './config';
import { fetchFile } from './fetch-file';
import { CONFIG, HOOK, type Linked, type LoadLink, withLinkedFetch } from './hook-link';
import { failedStream, findLiveTurns, LiveTurn, reportError } from './live-turn';
import { loadChat, withTurnInFlight } from './load';
import { send } from './send';
import { ChatStorage, tellOtherTabs } from './storage';

type SendOptions = Parameters<ChatTransport<UIMessage>['sendMessages']>[0];
type ReconnectOptions = Parameters<ChatTransport<UIMessage>['reconnectToStream']>[0] & { abortSignal?: AbortSignal };

/**
 * Connects `useChat` to a Genkit agent, on Genkit's own route or on the chat server. It holds no state, so it can be
 * built on every render or shared among chats.
 *
 * @example
 * const transport = new GenkitChatTransport({ url: '/api/chat' });
 * const { messages, sendMessage } = useChat({ id: chatUuid, transport });
 */
export class GenkitChatTransport<UI_MESSAGE extends UIMessage = UIMessage> implements ChatTransport<UI_MESSAGE> {
  /** Tells the SDK that a resumed stream starts from the answer's first chunk. */
  readonly resumeStreamIsReplay: boolean = true;
  // Not `#config`, which throws behind the proxies of Vue and Svelte.
  private readonly config: GenkitChatTransportConfig;

  constructor(config: GenkitChatTransportConfig) {
    if (!config?.url) {
      throw new GenkitChatError('INVALID_ARGUMENT', 'Set the url option.');
    }
    this.config = config;
  }

  /** @internal */
  get [CONFIG](): GenkitChatTransportConfig {
    return this.config;
  }

  /** Sends what the messages ask for, and streams the answer. The SDK calls it. A failure is an `error` chunk. */
  async sendMessages(options: SendOptions & { messages: UI_MESSAGE[] }): Promise<ReadableStream<UIMessageChunk>> {
    const { config } = this;
    try {
      const outgoing = prepareTurn(options, new ChatStorage(config, options.chatId));
      const turn = new LiveTurn(config, options, outgoing.record, outgoing);
      void turn.run(() => send(outgoing, turn));
      return turn.stream;
    } catch (cause) {
      const error = toChatError(cause);
      reportError(config, error);
      return failedStream(error);
    }
  }

  /** Streams the turn in flight again from its start, or gives `null` if there is none. The SDK calls it to resume. */
  async reconnectToStream(options?: ReconnectOptions): Promise<ReadableStream<UIMessageChunk> | null> {
    if (!options || options.abortSignal?.aborted) {
      return null;
    }
    const record = (options as Linked)[HOOK]?.join ?? new ChatStorage(this.config, options.chatId).readTurn();
    const streamId = record?.streamId;
    if (!record || !streamId) {
      return null;
    }

    const turn = new LiveTurn(this.config, options, record);
    return (await turn.replay(streamId)) ? turn.stream : null;
  }

  /**
   * Fetches a chat as it was on the screen, with the question that is still being answered. A new chat is empty.
   * `resumeStream()` then streams that answer.
   *
   * @example
   * const { messages, custom, artifacts } = await transport.loadChat(chatId);
   */
  loadChat(chatId: string, options: PageOptions = {}): Promise<LoadedChat<UI_MESSAGE>> {
    return typed(loadChat(withLinkedFetch(this.config, options as Linked<LoadLink>), chatId, options));
  }

  /** Adds what only this tab knows to messages that a server restored: the question that is still being answered, and the URLs of stored files. */
  withTurnInFlight(chatId: string, messages: UI_MESSAGE[]): UI_MESSAGE[] {
    const shown = withAllFileUrls({ messages }, this.config.url).messages;
    // The record holds this chat's own messages.
    return withTurnInFlight(new ChatStorage(this.config, chatId), shown) as UI_MESSAGE[];
  }

  /**
   * Stops the chat's turn. The chat server aborts the model and its tools, and ends the stream with what it has stored.
   * On Genkit's own route this only closes the stream, as the SDK's `stop()` does.
   */
  async stop(chatId: string): Promise<void> {
    const { config } = this;
    const storage = new ChatStorage(config, chatId);
    // `sendMessage` reaches the transport a moment after it is called.
    if (findLiveTurns(storage).length === 0) {
      await nextTask();
    }
    const turns = findLiveTurns(storage);
    const turn = turns.findLast((each) => each.storage.storage === storage.storage) ?? turns.at(-1);
    if (turn) {
      return turn.stop(config);
    }
    await requestStop(config.url, createPost(config), {
      sessionId: sessionIdOf(config, chatId),
      requestId: storage.readTurn()?.requestId,
    });
  }

  /**
   * The bytes of a file part, for where an `<img>` or a link cannot sign in. The transport's headers and credentials go
   * only to its own route. Anything but a picture, audio, video or a PDF gets a type under which it cannot run.
   */
  fetchFile(part: Pick<FileUIPart, 'url'>): Promise<Blob> {
    return fetchFile(this.config, part);
  }

  /** One page of the signed-in user's chats, latest turn first. It needs the chat server with `authenticate` and `postgresStore`. */
  async listChats({ cursor, limit, metadata, search }: ListChatsOptions = {}): Promise<ChatList> {
    const result = await callAction(this.config.url, createPost(this.config), 'listChats', {
      cursor,
      limit,
      metadata,
      search,
    });
    const list = read(ChatListSchema, result);
    if (!list) {
      throw unexpectedBody(JSON.stringify(result ?? null));
    }
    return list;
  }

  /** Gives a chat a title of at most 200 characters. It needs the chat server with `authenticate` and `postgresStore`. */
  async renameChat(chatId: string, title: string): Promise<void> {
    await this.callFor(chatId, 'renameChat', { title });
  }

  /** Stops a chat's turn and removes all of it. It needs the chat server with `authenticate` and `postgresStore`. */
  async deleteChat(chatId: string): Promise<void> {
    await this.callFor(chatId, 'deleteChat', {});
    new ChatStorage(this.config, chatId).clear();
    tellOtherTabs(chatId);
  }

  /**
   * Moves the chat to another version of a message, and gives it as `loadChat` does. The next message and the next
   * reload go on from there. It needs the chat server with `postgresStore`.
   *
   * @param index Counts from 0, oldest first, as `metadata.genkit.version.index` does.
   */
  async switchVersion(
    chatId: string,
    messageId: string,
    index: number,
    options: Pick<PageOptions, 'limit'> = {},
  ): Promise<LoadedChat<UI_MESSAGE>> {
    const config = withLinkedFetch(this.config, options as Linked<LoadLink>);
    const data = { sessionId: sessionIdOf(config, chatId), messageId, index };
    const result = await callAction(config.url, createPost(config), 'switchVersion', data, { limit: options.limit });
    return typed(withAllFileUrls(toLoadedChat(readSnapshot(result), config.needsApproval), config.url));
  }

  private callFor(chatId: string, action: Parameters<typeof callAction>[2], data: object): Promise<unknown> {
    const { config } = this;
    return callAction(config.url, createPost(config), action, { sessionId: sessionIdOf(config, chatId), ...data });
  }
}

async function typed<UI_MESSAGE extends UIMessage>(
  chat: LoadedChat | Promise<LoadedChat>,
): Promise<LoadedChat<UI_MESSAGE>> {
  try {
    // As with `useChat<UI_MESSAGE>`, the caller vouches for the types of its agent's tools and state.
    return (await chat) as LoadedChat<UI_MESSAGE>;
  } catch (error) {
    throw toChatError(error);
  }
}
