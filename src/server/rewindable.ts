import type { SessionSnapshot, SessionStore, SessionStoreOptions } from 'genkit/beta';
import { parseSnapshotBefore } from '../messages/snapshot-before';
import { storedTurnsOf, withoutRedone } from '../messages/stored-turns';
import type { Snapshot } from '../protocol';

/**
 * Wraps a session store so that a first turn can be regenerated or edited, and so that a stopped turn
 * that finishes late does not hide the turns after it. All else goes to the store unchanged.
 */
export function rewindable<State>(store: SessionStore<State>): SessionStore<State> {
  // A turn reads its snapshot and saves the next under one context object, which ties the two together.
  const startTimes = new WeakMap<object, { sessionId: string | undefined; startedAt: string }>();

  return {
    async getSnapshot(options) {
      const { snapshotId, context } = options;
      const startedAt = new Date().toISOString();
      const before = parseSnapshotBefore(snapshotId);
      const snapshot = await (before
        ? stateBefore(store, before, snapshotId ?? '', { context })
        : store.getSnapshot(options));
      const sessionId = options.sessionId ?? snapshot?.sessionId ?? snapshot?.state?.sessionId;
      if (context) startTimes.set(context, { sessionId, startedAt });
      return snapshot;
    },

    async saveSnapshot(snapshotId, mutator, options) {
      const { sessionId, startedAt } = (options?.context && startTimes.get(options.context)) ?? {};
      const latest = sessionId ? await store.getSnapshot({ sessionId, context: options?.context }) : undefined;
      return store.saveSnapshot(
        snapshotId,
        (current) => {
          const next = mutator(current);
          if (!next || current) return next;
          const saved = parseSnapshotBefore(next.parentId) ? { ...next, parentId: undefined } : next;
          if (!startedAt || next.sessionId !== sessionId) return saved;
          if (latest && latest.snapshotId !== next.parentId && wouldHide(next, latest, startedAt)) return null;
          // The next save compares start times, so that is what a snapshot is dated by.
          return { ...saved, createdAt: startedAt };
        },
        options,
      );
    },

    ...(store.onSnapshotStateChange && { onSnapshotStateChange: store.onSnapshotStateChange.bind(store) }),
  };
}

/** The newest completed snapshot that does not hold the message, so nothing before that message is lost. */
async function stateBefore<State>(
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

/** Whether saving `next` on another branch would hide `latest` from a restore for nothing. */
function wouldHide(next: Snapshot, latest: Snapshot & { createdAt: string }, startedAt: string): boolean {
  // A failed resume adds no message, and would open its calls again.
  const isFailedResume = next.status === 'failed' && next.state?.messages?.at(-1)?.role === 'model';
  return isFailedResume || (latest.createdAt > startedAt && supersedes(latest, next));
}

/** Whether `latest` has asked again a question that `late` builds on, or has gone on from its last one. */
function supersedes(latest: Snapshot, late: Snapshot): boolean {
  const answerIdsOf = ({ state }: Snapshot) =>
    withoutRedone(storedTurnsOf(state?.messages ?? [])).flatMap(({ questions, answerId }) =>
      questions.map(({ id }) => [id, answerId] as const),
    );
  const current = new Map(answerIdsOf(latest));
  return answerIdsOf(late).some(
    ([id, answerId], index, all) => current.has(id) && (current.get(id) !== answerId || index === all.length - 1),
  );
}
