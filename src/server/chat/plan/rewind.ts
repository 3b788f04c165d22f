import { type ChatState, chatRecordOf, type Fork, forksOf } from '../../../formats/chat-record';
import type { StoredTurn } from '../../../history/stored-turns';
import type { ChatSnapshot } from '../store/snapshots';
import type { StoredChat } from '../store/stored-chat';

interface Current {
  state: ChatState;
  turns: StoredTurn[];
  latest: ChatSnapshot | undefined;
}

/** The chat as it was before a turn, with what came after kept as a version. */
export async function rewind(
  chat: StoredChat,
  current: Current,
  turn: StoredTurn,
  answerId: string,
): Promise<{ state: ChatState; snapshotId: string | undefined }> {
  const before = await snapshotBefore(chat, current.latest, turn);
  const isFirstAnswer = !current.turns.some(({ start, replies }) => start < turn.start && replies.length > 0);
  // If that snapshot was pruned, the state stays as it is.
  const { custom, artifacts } = before?.state ?? (isFirstAnswer ? {} : current.state);
  const messages = current.state.messages?.slice(0, turn.start);
  const genkitChatForks = chat.services.list && forksAfterRedo(current, turn.start, answerId);
  return { state: { ...current.state, messages, custom, artifacts, genkitChatForks }, snapshotId: before?.snapshotId };
}

async function snapshotBefore(
  chat: StoredChat,
  latest: ChatSnapshot | undefined,
  { stamp, start }: StoredTurn,
): Promise<ChatSnapshot | undefined> {
  if (stamp?.base) {
    return chat.read(stamp.base);
  }
  if (start === 0) {
    return undefined;
  }
  // Another client stored the turn, and left no note of where it began.
  const visited = new Set<string>();
  for (
    let snapshot = latest;
    snapshot && !visited.has(snapshot.snapshotId);
    snapshot = await chat.read(snapshot.parentId)
  ) {
    const { status = 'completed', state } = snapshot;
    // A snapshot of the chat server may be from another version.
    if (status === 'completed' && !chatRecordOf(state) && (state?.messages?.length ?? 0) <= start) {
      return snapshot;
    }
    visited.add(snapshot.snapshotId);
  }
  return undefined;
}

function forksAfterRedo({ state, turns, latest }: Current, at: number, answerId: string): Fork[] | undefined {
  const forks = forksOf(state);
  const { index, versions } = forks.find((fork) => fork.at === at) ?? { index: 0, versions: [] };
  // A question that got no answer is no version.
  const leftAnswerId = turns.find(({ start, replies }) => start >= at && replies.length > 0)?.answerId;
  const left = leftAnswerId ? [{ answerId: leftAnswerId, snapshotId: latest?.snapshotId }] : [];
  const others = versions.toSpliced(index, 1, ...left);
  const fork = others.length > 0 ? [{ at, index: others.length, versions: [...others, { answerId }] }] : [];
  const kept = [...forks.filter((earlier) => earlier.at < at), ...fork];
  return kept.length > 0 ? kept : undefined;
}
