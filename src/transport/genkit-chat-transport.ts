import type { ChatTransport, UIMessage, UIMessageChunk } from 'ai';
import { GenkitChatError, toChatError } from '../genkit-chat-error';
import { restore } from '../messages/restore';
import { answerMetadataOf } from '../messages/ui-parts';
import type { Artifact } from '../protocol';
import { type AgentClient, createAgentClient, type Outcome } from '../wire/agent-client';
import { getSnapshot } from '../wire/get-snapshot';
import { createPost } from '../wire/post';
import { type GenkitChatTransportConfig, sessionIdOf } from './config';
import { createLiveTurn, type LiveTurn } from './live-turn';
import { planTurn } from './plan';
import { sendWithStore } from './send-with-store';
import { sendWithoutStore } from './send-without-store';
import { addTurn } from './turn-record';
import { slotOf } from './turn-slot';

type SendOptions = Parameters<ChatTransport<UIMessage>['sendMessages']>[0];
type ReconnectOptions = Parameters<ChatTransport<UIMessage>['reconnectToStream']>[0] & { abortSignal?: AbortSignal };
type CustomStateOf<Message> = Message extends UIMessage<unknown, infer Data> ? Data['custom'] : unknown;

/** Connects `useChat` to a Genkit agent. It holds no state, so it can be built on every render or shared among chats. */
export class GenkitChatTransport<UI_MESSAGE extends UIMessage = UIMessage> implements ChatTransport<UI_MESSAGE> {
  /** Tells the SDK that a resumed stream starts from the answer's first chunk. */
  readonly resumeStreamIsReplay: boolean = true;
  // Not `#config`, which throws behind the proxies of Vue and Svelte.
  private readonly config: GenkitChatTransportConfig;

  constructor(config: GenkitChatTransportConfig) {
    if (!config?.url) throw new GenkitChatError('INVALID_ARGUMENT', 'Set the url option.');
    this.config = config;
  }

  /** Never rejects: a failure is an `error` chunk. */
  async sendMessages(options: SendOptions & { messages: UI_MESSAGE[] }): Promise<ReadableStream<UIMessageChunk>> {
    const { config } = this;
    const turn = createLiveTurn(config, slotOf(config, options.chatId), options.abortSignal);
    void turn.run(() => send(config, options, turn));
    return turn.stream;
  }

  /** Streams the turn in `storage` again from its start, or gives `null` if there is none to resume. */
  async reconnectToStream(options?: ReconnectOptions): Promise<ReadableStream<UIMessageChunk> | null> {
    if (!options || options.abortSignal?.aborted) return null;
    const { config } = this;
    const slot = slotOf(config, options.chatId);
    const record = slot.get();
    if (!record?.streamId) return null;

    const turn = createLiveTurn(config, slot, options.abortSignal);
    const agent = connect(config, options, turn);
    turn.start(record, true);
    const opening = agent.reopen(record.streamId);
    // A failure is left for `read` to retry.
    const response = await opening.catch(() => undefined);
    if (response?.status === 204 || turn.signal.aborted) {
      turn.end();
      return null;
    }
    void turn.run(() => agent.read(opening, turn, record.streamId));
    return turn.stream;
  }

  /** Fetches a chat as it was on the screen. A new chat is empty. */
  async loadChat(
    chatId: string,
  ): Promise<{ messages: UI_MESSAGE[]; custom: CustomStateOf<UI_MESSAGE> | undefined; artifacts: Artifact[] }> {
    const { config } = this;
    try {
      const snapshot = await getSnapshot(config, sessionIdOf(config, chatId), createPost(config));
      // As with `useChat<UI_MESSAGE>`, the caller vouches for the types of its agent's tools and state.
      const messages = restore(snapshot, config.needsApproval) as UI_MESSAGE[];
      const custom = snapshot.state?.custom as CustomStateOf<UI_MESSAGE> | undefined;
      return { messages: this.withTurnInFlight(chatId, messages), custom, artifacts: snapshot.state?.artifacts ?? [] };
    } catch (error) {
      throw toChatError(error);
    }
  }

  /** Adds what only this browser knows to messages that a server restored: the question that is still being answered. */
  withTurnInFlight(chatId: string, messages: UI_MESSAGE[]): UI_MESSAGE[] {
    const slot = slotOf(this.config, chatId);
    const record = slot.get();
    const added = record && addTurn(messages, record);
    // A turn that ended in open calls is still replayed, since `onToolCall` has yet to hear of them.
    const last = messages.at(-1);
    const awaitsClient = last && last.id === record?.answerId && answerMetadataOf(last).open?.length;
    if (!added && !awaitsClient) slot.set();
    // The record holds this chat's own messages.
    return (added as UI_MESSAGE[] | undefined) ?? messages;
  }
}

function connect(config: GenkitChatTransportConfig, options: ReconnectOptions, { signal }: LiveTurn): AgentClient {
  return createAgentClient(config, sessionIdOf(config, options.chatId), createPost(config, options, signal), signal);
}

async function send(config: GenkitChatTransportConfig, options: SendOptions, turn: LiveTurn): Promise<Outcome> {
  const agent = connect(config, options, turn);
  const plan = planTurn(options.messages, options.trigger, options.messageId);
  turn.start(plan.record, plan.retell);

  const mode = config.stateManagement ?? plan.stateManagement;
  if (mode === 'client') return sendWithoutStore(plan, agent, turn);
  const first = await sendWithStore(plan, agent, turn, config);
  // An agent refuses the wrong mode before it runs anything, often with the reason hidden.
  const isRefusal = ({ isFrame, began }: Outcome) => isFrame && !began;
  if (mode || !isRefusal(first)) return first;
  const second = await sendWithoutStore(plan, agent, turn);
  return isRefusal(second) ? first : second;
}
