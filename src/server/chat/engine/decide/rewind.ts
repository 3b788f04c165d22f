import { type ChatState, type Fork, readForks } from '../../../../formats/chat-record';
import type { Message } from '../../../../genkit/protocol';
import type { StoredTurn } from '../../../../history/stored-turns';

/** What the store knows of a chat before one of its turns. */
export interface Past {
  /** Unset before the first turn, and if the store has pruned that snapshot. */
  snapshot: { snapshotId: string; state: ChatState } | undefined;
  keepsVersions: boolean;
}

interface Present {
  latest: { snapshotId: string } | undefined;
  state: ChatState;
  history: Message[];
  offset: number;
  turns: StoredTurn[];
  past?: Past;
}

/** The chat as it was before a turn, with what came after kept as a version. */
export function rewind(
  present: Present,
  turn: StoredTurn,
  answerId: string,
): { state: ChatState; history: Message[]; snapshotId: string | undefined } {
  const { snapshot, keepsVersions } = present.past ?? {};
  const isFirstAnswer =
    present.offset === 0 && !present.turns.some(({ start, replies }) => start < turn.start && replies.length > 0);
  // If that snapshot was pruned, the state stays as it is.
  const { custom, artifacts } = snapshot?.state ?? (isFirstAnswer ? {} : present.state);
  const genkitChatForks = keepsVersions ? forksAfterRedo(present, turn.start, answerId) : undefined;
  return {
    state: { ...present.state, custom, artifacts, genkitChatForks },
    history: present.history.slice(0, turn.start),
    snapshotId: snapshot?.snapshotId,
  };
}

function forksAfterRedo(
  { state, turns, latest, offset }: Present,
  redoneStart: number,
  answerId: string,
): Fork[] | undefined {
  const at = offset + redoneStart;
  const forks = readForks(state);
  const { index, versions } = forks.find((fork) => fork.at === at) ?? { index: 0, versions: [] };
  // A question that got no answer is no version.
  const leftAnswerId = turns.find(({ start, replies }) => start >= redoneStart && replies.length > 0)?.answerId;
  const left = leftAnswerId ? [{ answerId: leftAnswerId, snapshotId: latest?.snapshotId }] : [];
  const others = versions.toSpliced(index, 1, ...left);
  const fork = others.length > 0 ? [{ at, index: others.length, versions: [...others, { answerId }] }] : [];
  const kept = [...forks.filter((earlier) => earlier.at < at), ...fork];
  return kept.length > 0 ? kept : undefined;
}
