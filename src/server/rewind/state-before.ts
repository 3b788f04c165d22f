import type { SessionSnapshot, SessionStore, SessionStoreOptions } from 'genkit/beta';
import type { Snapshot } from '../../genkit/protocol';
import { asks, type StoredTurn, toStoredTurns } from '../../history/stored-turns';

/** The newest completed snapshot that does not hold the message, so nothing before that message is lost. */
export async function stateBefore<State>(
  store: SessionStore<State>,
  latest: SessionSnapshot<State> | undefined,
  { sessionId, messageId }: { sessionId: string; messageId: string },
  { context }: SessionStoreOptions,
): Promise<SessionSnapshot<State> | Pick<SessionSnapshot<State>, 'state'>> {
  const read = async (snapshotId: string | undefined) =>
    snapshotId ? store.getSnapshot({ snapshotId, context }) : undefined;

  // The next turn's stamp names the snapshot of this message's answer, which saves reading all those since.
  const turns = turnsIn(latest);
  const position = turns.findIndex((turn) => asks(turn, messageId));
  const answered = position < 0 ? undefined : await read(turns[position + 1]?.stamp?.base);
  const isShortcut = answered?.sessionId === sessionId && findTurnStart(messageId, answered) !== undefined;

  let snapshot = isShortcut ? answered : latest;
  let oldest: SessionSnapshot<State> | undefined;
  const visited = new Set<string>();
  while (snapshot && !visited.has(snapshot.snapshotId)) {
    if (snapshot.status === 'completed' && findTurnStart(messageId, snapshot) === undefined) {
      return snapshot;
    }
    visited.add(snapshot.snapshotId);
    oldest = snapshot;
    snapshot = await read(snapshot.parentId);
  }

  // A first turn has no snapshot before it. Nor has one whose snapshots were pruned: it keeps the messages up to it.
  const messages = oldest?.state?.messages?.slice(0, findTurnStart(messageId, oldest)) ?? [];
  return { state: { artifacts: [], ...(oldest?.parentId && oldest.state), sessionId, messages } };
}

function turnsIn(snapshot: Snapshot | undefined): StoredTurn[] {
  return toStoredTurns(snapshot?.state?.messages ?? []);
}

function findTurnStart(messageId: string, snapshot: Snapshot): number | undefined {
  return turnsIn(snapshot).find((turn) => asks(turn, messageId))?.start;
}
