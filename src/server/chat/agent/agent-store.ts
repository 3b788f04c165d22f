import { randomUUID } from 'node:crypto';
import type { SessionSnapshot, SessionStore, SessionStoreOptions, SnapshotMutator } from 'genkit/beta';
import { scope } from './scope';

/** Stores a snapshot that an agent made by itself. `inTurnOf` is the chat whose turn it ran in, if any. */
export type SaveOwnRun = (
  snapshotId: string | undefined,
  mutator: SnapshotMutator,
  options: SessionStoreOptions & { inTurnOf: string | undefined },
) => Promise<string | null>;

/**
 * The store that the agent is given. In a turn the server does the storing, so the agent reads a snapshot that the
 * server has prepared, and its own save goes no further.
 */
export function storeForAgent(store: SessionStore, saveOwnRun: SaveOwnRun): SessionStore {
  return {
    async getSnapshot(options) {
      const prepared = scope.getStore()?.prepared?.snapshot;
      // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
      return prepared && prepared.snapshotId === options.snapshotId
        ? (prepared as SessionSnapshot)
        : store.getSnapshot(options);
    },
    async saveSnapshot(snapshotId, mutator, options) {
      const { prepared, chatId } = scope.getStore() ?? {};
      const saved = prepared && mutator(undefined);
      if (!saved || saved.sessionId !== chatId) {
        return saveOwnRun(snapshotId, mutator, { ...options, inTurnOf: chatId });
      }
      prepared.onSave?.(saved.state ?? {});
      return snapshotId ?? randomUUID();
    },
    ...(store.onSnapshotStateChange && { onSnapshotStateChange: store.onSnapshotStateChange.bind(store) }),
  };
}
