import type { AbstractChat, UIMessage } from 'ai';
import type { GenkitChatTransport } from '../client/genkit-chat-transport';
import { KEEPS_CHATS, type TurnEvent } from '../client/turn-observer';
import { toChatError } from '../genkit/genkit-chat-error';
import type { LoadedChat } from '../history/genkit-ui-message';
import { serverKindOf } from '../turn/plan';
import type { ChatRequest } from './observed-transport';
import { canSendAgain, mergeLoaded } from './screen';
import type { GenkitChatState, Problem } from './types';

export interface CatchUpHost<UI_MESSAGE extends UIMessage> {
  transport(): GenkitChatTransport<UI_MESSAGE>;
  getState(): GenkitChatState<UI_MESSAGE>;
  update(fields: Partial<GenkitChatState<UI_MESSAGE>>): void;
  /** False during a turn, and while the chat is off the page. */
  isFree(): boolean;
  join(): Promise<void>;
}

/** Brings the screen to what the server has, whenever it may lag and no turn is in the way. */
export class CatchUp<UI_MESSAGE extends UIMessage> {
  isDue = false;
  running: Promise<void> | undefined;
  /** The question of a regenerate or an edit that the server has not confirmed. */
  undeliveredRedo: string | undefined;
  /** The questions that the server is known to have had. Any other is never taken off the screen. */
  private readonly delivered = new Set<string>();
  /** Counts what changes the screen, to tell that a load has been overtaken. */
  private changes = 0;

  constructor(
    private readonly chat: AbstractChat<UI_MESSAGE>,
    private readonly host: CatchUpHost<UI_MESSAGE>,
  ) {
    this.markDelivered(chat.messages);
  }

  /** Never rejects. */
  run(): Promise<void> {
    if (!this.running && this.isDue && this.host.isFree()) {
      this.running = this.runWhileDue();
    }
    return this.running ?? Promise.resolve();
  }

  noteSent({ kind, questionIds }: ChatRequest): void {
    this.changes++;
    const last = questionIds.at(-1);
    this.undeliveredRedo = kind === 'redo' ? last : undefined;
    if (kind === 'redo' && last) {
      this.delivered.delete(last);
    }
  }

  noteEvent(event: TurnEvent, { kind, questionIds }: ChatRequest): void {
    switch (event.type) {
      case 'stored':
        this.undeliveredRedo = undefined;
        for (const id of questionIds) {
          this.delivered.add(id);
        }
        break;
      case 'gone':
        for (const id of event.undeliveredIds) {
          this.delivered.delete(id);
        }
        this.isDue = true;
        break;
      case 'connected':
        // A redo rewinds the state, and a replay lacks some details of the cards.
        this.isDue ||= kind === 'redo' || kind === 'join';
        break;
      case 'failed':
        // A lost connection is tried again when the user asks, or when the page comes back.
        this.isDue = event.cause === 'behind' || (this.isDue && event.cause !== 'connection');
        break;
      case 'lagging':
        this.isDue = true;
        break;
      default:
    }
  }

  replaceScreen({ messages, custom, artifacts }: LoadedChat<UI_MESSAGE>): void {
    this.changes++;
    this.markDelivered(messages);
    this.chat.messages = messages;
    this.host.update({ custom, artifacts, problem: undefined });
  }

  private async runWhileDue(): Promise<void> {
    do {
      this.isDue = false;
      await this.loadAndJoin();
    } while (this.isDue && this.host.isFree());
    this.running = undefined;
  }

  private async loadAndJoin(): Promise<void> {
    const { chat, host, changes } = this;
    const transport = host.transport();
    const hasStore = transport[KEEPS_CHATS] && serverKindOf(chat.messages) !== 'without-store';
    try {
      const loaded = hasStore ? await transport.loadChat(chat.id) : undefined;
      if (changes !== this.changes || !host.isFree()) {
        this.isDue = true;
        return;
      }
      if (loaded) {
        this.show(loaded);
      }
      const joining = host.join();
      host.update({ isLoading: false });
      await joining;
    } catch (cause) {
      // A catch-up that nobody asked for may fail quietly.
      const { isLoading, problem } = host.getState();
      const isAwaited = isLoading || problem?.kind === 'load' || problem?.kind === 'behind';
      if (isAwaited) {
        host.update({ isLoading: false, problem: { kind: 'load', error: toChatError(cause) } });
      }
    }
  }

  private show({ messages, custom, artifacts }: LoadedChat<UI_MESSAGE>): void {
    const { chat, host } = this;
    const merged = mergeLoaded(chat.messages, messages, this.delivered);
    this.markDelivered(messages);
    if (merged.length !== chat.messages.length || merged.some((message, index) => message !== chat.messages[index])) {
      chat.messages = merged;
    }
    host.update({ custom, artifacts, problem: problemLeft(host.getState().problem, merged) });
  }

  private markDelivered(messages: UIMessage[]): void {
    for (const { id } of messages) {
      this.delivered.add(id);
    }
  }
}

/** An error stays for as long as there is something to retry. */
function problemLeft(problem: Problem | undefined, messages: UIMessage[]): Problem | undefined {
  if (!problem || problem.kind === 'load' || problem.kind === 'behind' || !canSendAgain(messages)) {
    return undefined;
  }
  return { kind: 'turn', error: problem.error };
}
