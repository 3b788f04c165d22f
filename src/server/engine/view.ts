import { type ChatState, readForks } from '../../formats/chat-record';
import type { ChatView, ViewRequest } from '../../formats/chat-wire';
import { readTurnStamp } from '../../formats/stamp';
import type { Message } from '../../genkit/protocol';
import { asks, type StoredTurn } from '../../history/stored-turns';
import { isRestoredId } from '../../history/ui-messages';
import type { ChatAgent } from '../agent/chat-agent';
import { badRequest } from '../errors';
import type { Anchors, ChatSnapshot, Head, Place } from '../store';
import { attemptOf, isRunning, revisionOf, turnOf } from './heads';
import { findTurnAsking, splitIntoTurns } from './questions';
import { findStoredRequests, keptSince } from './revisions';
import { asRunning, forClient } from './shown';
import type { Base, Chat } from './stored-chat';

/** A client that wants pages gets the last one in place of a catch-up with more stored messages than this. */
const MAX_CATCH_UP = 200;

type ClientView = Partial<ChatSnapshot> & { genkitChat: ChatView };

/**
 * A snapshot as a client may see it: through `clientTransform`, and without system messages, raw errors or the owner.
 * Of a running turn its messages hold the start, since the stream brings the rest. `request` is unset for a client
 * that knows nothing of pages and drafts.
 */
export async function readClientView(
  chat: Chat,
  agent: ChatAgent,
  latest: Head | undefined,
  request: ViewRequest | undefined,
): Promise<ClientView> {
  const { since, limit, before } = request ?? {};
  if (limit !== undefined && !(Number.isInteger(limit) && limit > 0)) {
    throw badRequest('limit must be a whole number, 1 or more.');
  }
  const revision = revisionOf(latest);
  const storedRequests = request?.requests && (await findStoredRequests(chat, latest, request.requests));
  const info = latest && request && before === undefined ? await chat.readEntry(latest) : undefined;
  if (!latest || (since === revision && !isRunning(latest))) {
    return { genkitChat: { revision, storedRequests, info, ...(latest && { isUnchanged: true }) } };
  }
  const viewer = new Viewer(chat, agent);
  const view = await (before === undefined ? viewer.end(latest, request) : viewer.olderPage(latest, before, limit));
  return { ...view, genkitChat: { ...view.genkitChat, storedRequests, info } };
}

class Viewer {
  constructor(
    private readonly chat: Chat,
    private readonly agent: ChatAgent,
  ) {}

  async end(latest: Head, request: ViewRequest | undefined): Promise<ClientView> {
    const { chat } = this;
    const { since, limit } = request ?? {};
    const unchanged = since ? await keptSince(chat, latest, since) : undefined;
    const kept = limit && latest.length - (unchanged ?? 0) > Math.max(limit, MAX_CATCH_UP) ? undefined : unchanged;
    const base = await chat.baseAfter(latest, kept ?? latest.length - (limit ?? Infinity));
    // A running turn may have moved on while it was read.
    const head = base.head?.snapshotId === latest.snapshotId ? base.head : latest;
    const window = Window.of(chat, base);
    const turn = turnOf(head);
    const end = turn?.startsAt ?? window.end;

    const changed = kept === undefined ? undefined : await window.turnAt(kept);
    const offset = changed?.start ?? (limit ? await window.startOfPage(limit, end) : 0);
    const place =
      changed && offset > 0 ? { afterId: await window.idBefore(offset) } : { olderCursor: window.cursorBefore(offset) };
    const draftStart = request && isRunning(head) && end < window.end ? (await window.turnAt(end))?.start : undefined;
    const draft =
      draftStart === undefined
        ? undefined
        : (await this.show(base.state, asRunning(window.slice(draftStart)))).messages;

    const { snapshotId, parentId, createdAt, updatedAt, finishReason } = head;
    const state = await this.show(base.state, window.slice(offset, end));
    const shownTurn = turn && { requestId: turn.requestId, answerId: turn.answerId };
    return {
      ...{ snapshotId, sessionId: chat.chatId, parentId, createdAt, updatedAt, finishReason },
      status: isRunning(head) ? 'pending' : 'completed',
      state: { ...state, genkitChat: { v: 1, turn: shownTurn } },
      genkitChat: {
        revision: revisionOf(head),
        offset,
        ...place,
        draft,
        attempt: attemptOf(head) || undefined,
        turnSnapshotId: head.record?.amends?.snapshotId,
      },
    };
  }

  async olderPage(latest: Head, before: string, limit = Infinity): Promise<ClientView> {
    const cursor = parseCursor(before);
    const base = await this.chat.baseAfter(latest, latest.length);
    const window = Window.endingAt(this.chat, base.head, cursor);
    const offset = await window.startOfPage(limit);
    return {
      snapshotId: cursor.snapshotId,
      state: { ...(await this.show(base.state, window.slice(offset))), genkitChat: { v: 1 } },
      genkitChat: { revision: revisionOf(latest), offset, olderCursor: window.cursorBefore(offset) },
    };
  }

  private async show(state: ChatState, messages: Message[]): Promise<ChatState> {
    const { chatId: sessionId, context } = this.chat;
    const shown = await this.agent.transformState({ ...state, sessionId, messages: forClient(messages) }, context);
    const answerIds = new Set(splitIntoTurns(messages).map(({ answerId }) => answerId));
    const forks = readForks(state)
      .filter(({ versions }) => versions.some(({ answerId }) => answerIds.has(answerId) || isRestoredId(answerId)))
      .map((fork) => ({ ...fork, versions: fork.versions.map(({ answerId }) => ({ answerId })) }));
    return { ...shown, ...(forks.length > 0 && { genkitChatForks: forks }) };
  }
}

/** Where a page ends, and the snapshot that its last answer ended with. */
interface Cursor extends Place {
  snapshotId: string | undefined;
}

function parseCursor(cursor: string): Cursor {
  const [, position, anchor, snapshotId] = /^(\d{1,9})~([\w-]*)~(.*)$/s.exec(cursor) ?? [];
  if (position === undefined) {
    throw badRequest('before is not an olderCursor that loadChat gave.');
  }
  return { position: Number(position), anchor: anchor || undefined, snapshotId: snapshotId || undefined };
}

/** A stretch of a chat's history, which is read backwards for as far as it is needed. Positions are the chat's own. */
export class Window {
  private constructor(
    private readonly chat: Chat,
    private readonly head: Head | undefined,
    private offset: number,
    private messages: Message[],
    private anchors: Anchors,
  ) {}

  static of(chat: Chat, { head, offset, state, anchors = [] }: Base): Window {
    return new Window(chat, head, offset, state.messages ?? [], anchors);
  }

  static endingAt(chat: Chat, head: Head | undefined, { position, anchor }: Place): Window {
    return new Window(chat, head, position, [], [anchor]);
  }

  get end(): number {
    return this.offset + this.messages.length;
  }

  slice(start: number, end = this.end): Message[] {
    return this.messages.slice(start - this.offset, end - this.offset);
  }

  /** Where the turns begin that hold the last `limit` UI messages before `end`. */
  async startOfPage(limit: number, end = this.end): Promise<number> {
    const isEnough = (_: StoredTurn, count: number) => count >= limit;
    return (await this.findBackwards(end, isEnough, limit + 1))?.start ?? 0;
  }

  /** The turn that holds the message at `position`, or the last turn if there is none. */
  turnAt(position: number): Promise<StoredTurn | undefined> {
    return this.findBackwards(this.end, ({ start }) => start <= position, 2);
  }

  async turnAsking(questionId: string): Promise<StoredTurn | undefined> {
    const turn = await this.findBackwards(this.end, (each) => asks(each, questionId), 2);
    // A search that finds nothing has read the whole chat.
    return (
      turn ?? findTurnAsking({ history: this.messages, turns: splitIntoTurns(this.messages), offset: 0 }, questionId)
    );
  }

  /** The id of the last UI message before a turn. */
  async idBefore(start: number): Promise<string> {
    await this.turnAt(start - 1);
    const turn = this.turnsBefore(start).at(-1);
    return (turn?.replies.length ? turn.answerId : turn?.questions.at(-1)?.id) ?? '';
  }

  cursorBefore(start: number): string | undefined {
    const base = readTurnStamp(this.slice(start)[0] ?? {})?.base;
    return start > 0 ? [start, this.anchors[start - this.offset], base].join('~') : undefined;
  }

  /** `count` is the number of UI messages from that turn to `end`. */
  private async findBackwards(
    end: number,
    isWanted: (turn: StoredTurn, count: number) => boolean,
    firstStep: number,
  ): Promise<StoredTurn | undefined> {
    for (let step = firstStep; ; step *= 2) {
      let count = 0;
      for (const turn of this.turnsBefore(end).reverse()) {
        count += turn.questions.length + Math.min(turn.replies.length, 1);
        if (this.canBeginAt(turn.start) && isWanted(turn, count)) {
          return turn;
        }
      }
      if (this.offset === 0) {
        return undefined;
      }
      await this.widen(step);
    }
  }

  private turnsBefore(end: number): StoredTurn[] {
    return splitIntoTurns(this.slice(this.offset, end), this.offset).map((turn) => ({
      ...turn,
      start: turn.start + this.offset,
    }));
  }

  /** Other user messages are a middleware's, or ride in the response to a call. */
  private canBeginAt(position: number): boolean {
    const index = position - this.offset;
    const message = this.messages[index];
    const isQuestion =
      message?.role === 'user' && (readTurnStamp(message) || this.messages[index - 1]?.role === 'model');
    return position === 0 || Boolean(isQuestion);
  }

  private async widen(count: number): Promise<void> {
    const end = { position: this.offset, anchor: this.anchors[0] };
    const { messages, anchors = [] } = await this.chat.readBefore(this.head, end, count);
    this.offset -= messages.length;
    this.messages = [...messages, ...this.messages];
    this.anchors = [...messages.map((_, index) => anchors[index]), ...this.anchors];
  }
}
