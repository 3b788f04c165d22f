import { forksOf } from '../../../formats/chat-record';
import type { ChatAgent } from '../agent/chat-agent';
import type { ChatSnapshot } from '../store/snapshot-header';
import type { Head } from '../store/turn-store';
import type { Chat } from './chat';
import { withoutSystem } from './decide/chat-turns';
import { isRunning, turnOf } from './endings';

/**
 * A snapshot as a client may see it: through `clientTransform`, and without system messages, raw errors or the owner.
 * Of a running turn it holds the start, since the stream brings the rest.
 */
export async function clientViewOf(chat: Chat, agent: ChatAgent, head: Head): Promise<ChatSnapshot> {
  const { snapshotId, parentId, createdAt, updatedAt, finishReason } = head;
  const sessionId = chat.chatId;
  const { state } = await chat.baseAfter(head);
  const turn = turnOf(head);
  const messages = withoutSystem((state.messages ?? []).slice(0, turn?.startsAt));
  const shown = await agent.transformState({ ...state, sessionId, messages }, chat.context);
  const forks = forksOf(state).map((fork) => ({
    ...fork,
    versions: fork.versions.map(({ answerId }) => ({ answerId })),
  }));
  return {
    snapshotId,
    sessionId,
    parentId,
    createdAt,
    updatedAt,
    finishReason,
    status: isRunning(head) ? 'pending' : 'completed',
    state: {
      ...shown,
      genkitChat: { v: 1, turn: turn && { requestId: turn.requestId, answerId: turn.answerId } },
      ...(forks.length > 0 && { genkitChatForks: forks }),
    },
  };
}
