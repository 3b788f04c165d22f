import type { AbstractChat, UIMessage } from 'ai';
import type { GenkitChatTransport } from '../client/genkit-chat-transport';
import { KEEPS_CHATS, type TurnEvent } from '../client/turn-observer';
import { isWithoutStore } from '../genkit/errors';
import { toChatError } from '../genkit/genkit-chat-error';
import type { LoadedChat } from '../history/genkit-ui-message';
import { isQuestion } from '../history/ui-messages';
import { serverKindOf } from '../turn/plan';
import { keepingEqual, stateInAnswers } from './agent-state';
import type { LiveState } from './live-state';
import type { ChatRequest } from './observed-transport';
import { canSendAgain, mergeLoaded } from './screen';
import type { GenkitChatState, Problem } from './types';

export interface CatchUpHost<UI_MESSAGE extends UIMessage> {
  transport(): GenkitChatTransport<UI_MESSAGE>;
  /** False during a turn, and while the chat is off the page. */
  isFree(): boolean;
  join(): Promise<void>;
  onError(error: Error): void;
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
  /** True until a load has worked, unless the app gave the chat's own messages. A greeting does not tell what is stored. */
  private lacksHistory: boolean;
  /** The agent's state before the latest request, to tell whether that request changed it. */
  private before: GenkitChatState<UI_MESSAGE>;

  constructor(
    private readonly chat: AbstractChat<UI_MESSAGE>,
    private readonly state: LiveState<GenkitChatState<UI_MESSAGE>>,
    private readonly host: CatchUpHost<UI_MESSAGE>,
  ) {
    this.markDelivered(chat.messages);
    this.before = state.get();
    const isGreeting = chat.messages.length > 0 && !chat.messages.some(isQuestion);
    this.lacksHistory = this.before.isLoading || isGreeting;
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
    this.before = this.state.get();
    this.isDue ||= this.lacksHistory;
    // The user has moved on, so a load that fails from now on is no error.
    this.lacksHistory = false;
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

  /** Genkit's own route forgets the state that a stopped or failed answer streamed. */
  noteFinished({ isKept }: { isKept: boolean }): void {
    const { custom, artifacts, problem } = this.state.get();
    const isChanged = custom !== this.before.custom || artifacts !== this.before.artifacts;
    this.isDue ||= !isKept && isChanged && problem?.kind !== 'connection';
  }

  report(problem: Problem): void {
    this.state.update({ problem });
    if (problem.kind !== 'behind') {
      this.host.onError(problem.error);
    }
  }

  replaceScreen({ messages, custom, artifacts }: LoadedChat<UI_MESSAGE>): void {
    this.changes++;
    this.markDelivered(messages);
    this.chat.messages = messages;
    this.state.update({ custom, artifacts, problem: undefined });
  }

  private async runWhileDue(): Promise<void> {
    try {
      do {
        this.isDue = false;
        await this.loadAndJoin();
      } while (this.isDue && this.host.isFree());
    } finally {
      this.running = undefined;
    }
  }

  private async loadAndJoin(): Promise<void> {
    const { host, changes } = this;
    const loaded = await this.load().catch(toChatError);
    if (changes !== this.changes || !host.isFree()) {
      this.isDue = true;
      return;
    }
    if (loaded instanceof Error) {
      return this.goOnWithoutLoad(loaded);
    }
    // Joining comes first, so that no render shows a running turn's question as ready.
    const joining = host.join();
    this.show(loaded);
    await joining;
  }

  /** Gives `undefined` if there is nothing to load from, and so the screen is all there is. */
  private async load(): Promise<LoadedChat<UI_MESSAGE> | undefined> {
    const { id, messages } = this.chat;
    const transport = this.host.transport();
    if (!transport[KEEPS_CHATS] || serverKindOf(messages) === 'without-store') {
      return undefined;
    }
    try {
      return await transport.loadChat(id);
    } catch (cause) {
      const error = toChatError(cause);
      // The snapshot route is optional, for an app that has the messages from elsewhere.
      const isRouteMissing = error.httpStatus === 404 && !this.lacksHistory;
      if (isRouteMissing || isWithoutStore(error)) {
        return undefined;
      }
      throw error;
    }
  }

  /** A catch-up that nobody asked for may fail quietly. */
  private async goOnWithoutLoad(error: Error): Promise<void> {
    const kind = this.state.get().problem?.kind;
    if (kind === 'connection') {
      // The screen has all that a replay needs.
      await this.host.join();
    } else if (this.lacksHistory || kind === 'load' || kind === 'behind') {
      this.state.update({ isLoading: false });
      this.report({ kind: 'load', error });
    }
  }

  private show(loaded: LoadedChat<UI_MESSAGE> | undefined): void {
    const { chat, state } = this;
    const shown = chat.messages;
    const merged = loaded ? mergeLoaded(shown, loaded.messages, this.delivered) : shown;
    if (merged.length !== shown.length || merged.some((message, index) => message !== shown[index])) {
      chat.messages = merged;
    }
    this.markDelivered(loaded?.messages ?? []);
    this.lacksHistory = false;

    const { problem } = state.get();
    const left = problem && problemLeft(problem, { shown, merged });
    const isStoreless = shown.some(isQuestion) && (serverKindOf(shown) ?? 'without-store') === 'without-store';
    const agentState = loaded ?? (isStoreless ? stateInAnswers(shown) : state.get());
    state.update({ ...keepingEqual(state.get(), agentState), isLoading: false, problem: left });
    if (left && problem?.kind === 'behind') {
      this.report(left);
    }
  }

  private markDelivered(messages: UIMessage[]): void {
    for (const { id } of messages) {
      this.delivered.add(id);
    }
  }
}

/** An error stays for as long as there is something to retry. Being behind is one only if catching up did not help. */
function problemLeft(
  problem: Problem,
  { shown, merged }: Record<'shown' | 'merged', UIMessage[]>,
): Problem | undefined {
  const isMended = problem.kind === 'load' || (problem.kind === 'behind' && shown.at(-1) !== merged.at(-1));
  if (isMended || !canSendAgain(merged)) {
    return undefined;
  }
  return problem.kind === 'turn' ? problem : { kind: 'turn', error: problem.error };
}
