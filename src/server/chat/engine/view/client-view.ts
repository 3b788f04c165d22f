import { type ChatState, readForks } from '../../../../formats/chat-record';
import type { ChatView, ViewRequest } from '../../../../formats/chat-wire';
import type { Message } from '../../../../genkit/protocol';
import { isRestoredId } from '../../../../history/ui-messages';
import type { ChatAgent } from '../../agent/chat-agent';
import { badRequest } from '../../errors';
import type { ChatSnapshot } from '../../store/snapshot-header';
import type { Head } from '../../store/turn-store';
import type { Chat } from '../chat';
import { splitIntoTurns } from '../decide/chat-turns';
import { isRunning, nameOfTurn, turnOf } from '../endings';
import { keptSince, revisionOf } from './revision';
import { asRunning, forClient } from './shown-messages';
import { parseCursor, Window } from './window';

/** A client that wants pages gets the last one in place of a catch-up with more stored messages than this. */
const MAX_CATCH_UP = 200;

export type ClientView = Partial<ChatSnapshot> & { genkitChat: ChatView };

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
  if (!latest || (since === revision && !isRunning(latest))) {
    return { genkitChat: { revision, ...(latest && { isUnchanged: true }) } };
  }
  const viewer = new Viewer(chat, agent);
  return before === undefined ? viewer.end(latest, request) : viewer.olderPage(latest, before, limit);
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
    const shownTurn = turn && { requestId: nameOfTurn(turn), answerId: turn.answerId };
    return {
      ...{ snapshotId, sessionId: chat.chatId, parentId, createdAt, updatedAt, finishReason },
      status: isRunning(head) ? 'pending' : 'completed',
      state: { ...state, genkitChat: { v: 1, turn: shownTurn } },
      genkitChat: {
        revision: revisionOf(head),
        offset,
        ...place,
        draft,
        takesOver: turn?.recovery?.takeovers ? turn.requestId : undefined,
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
