import type { SessionStore } from 'genkit/beta';
import { parseSnapshotBefore } from '../messages/snapshot-before';
import { stateBefore } from './state-before';
import { wouldHide } from './would-hide';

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
