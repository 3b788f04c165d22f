import type { SessionSnapshot, SessionStore, SessionStoreOptions } from 'genkit/beta';
import { storedTurnsOf } from '../messages/stored-turns';
import type { Snapshot } from '../protocol';

/** The newest completed snapshot that does not hold the message, so nothing before that message is lost. */
export async function stateBefore<State>(
  store: SessionStore<State>,
  { sessionId, messageId }: { sessionId: string; messageId: string },
  snapshotId: string,
  { context }: SessionStoreOptions,
): Promise<SessionSnapshot<State>> {
  let snapshot = await store.getSnapshot({ sessionId, context });
  let oldest: SessionSnapshot<State> | undefined;
  const visited = new Set<string>();
  while (snapshot && !visited.has(snapshot.snapshotId)) {
    if (snapshot.status === 'completed' && positionOf(messageId, snapshot) === undefined) return snapshot;
    visited.add(snapshot.snapshotId);
    oldest = snapshot;
    snapshot = snapshot.parentId ? await store.getSnapshot({ snapshotId: snapshot.parentId, context }) : undefined;
  }

  // A first turn has no snapshot before it. Nor has one whose snapshots were pruned: it keeps the messages up to it.
  const messages = oldest?.state?.messages?.slice(0, positionOf(messageId, oldest)) ?? [];
  const state = { artifacts: [], ...(oldest?.parentId && oldest.state), sessionId, messages };
  return { snapshotId, sessionId, createdAt: new Date().toISOString(), status: 'completed', state };
}

function positionOf(messageId: string, snapshot: Snapshot): number | undefined {
  return storedTurnsOf(snapshot.state?.messages ?? []).find(({ questions }) =>
    questions.some(({ id }) => id === messageId),
  )?.start;
}
