import { forksOf } from '../../formats/chat-record';
import { withoutSystem } from './plan/chat-turns';
import type { ChatAgent } from './run/chat-agent';
import type { ChatSnapshot } from './store/snapshots';
import type { StoredChat } from './store/stored-chat';
import { isRunning, turnOf } from './store/stored-turn';

/**
 * A snapshot as a client may see it: through `clientTransform`, and without system messages, raw errors or the owner.
 * Of a running turn it holds the start, since the stream brings the rest.
 */
export async function clientViewOf(chat: StoredChat, agent: ChatAgent, snapshot: ChatSnapshot): Promise<ChatSnapshot> {
  const { snapshotId, parentId, createdAt, updatedAt, finishReason } = snapshot;
  const { sessionId } = chat;
  const { state } = await chat.stateAfter(snapshot);
  const turn = turnOf(snapshot);
  const messages = withoutSystem((state.messages ?? []).slice(0, turn?.startsAt));
  const shown = await agent.transformState({ ...state, sessionId, messages }, chat.options);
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
    status: isRunning(snapshot) ? 'pending' : 'completed',
    state: {
      ...shown,
      genkitChat: { v: 1, turn: turn && { requestId: turn.requestId, answerId: turn.answerId } },
      ...(forks.length > 0 && { genkitChatForks: forks }),
    },
  };
}
