import { type Changes, callListener } from './changes';
import { type Query, toColumn } from './database';

interface Watch<Value> {
  listeners: Set<(value: Value) => void>;
  /** The row's revision as the listeners know it. Unset for a row that does not exist. */
  revision: string | undefined;
}

/** Tells listeners of changes to snapshots. One statement finds out which of all the watched ones have changed. */
export class SnapshotWatches<Value> {
  private readonly watches = new Map<string, Watch<Value>>();

  /** `load` reads what the listeners get. */
  constructor(
    private readonly query: Query,
    private readonly changes: Changes,
    private readonly load: (snapshotId: string) => Promise<Value>,
  ) {}

  watch(snapshotId: string, revision: string | undefined, listener: (value: Value) => void): () => void {
    const watch = this.watches.get(snapshotId) ?? { listeners: new Set(), revision };
    this.watches.set(snapshotId, watch);
    watch.listeners.add(listener);
    const stopPolling = this.changes.watch(snapshotId, this.poll);
    return () => {
      stopPolling();
      if (watch.listeners.delete(listener) && watch.listeners.size === 0) {
        this.watches.delete(snapshotId);
      }
    };
  }

  /** This instance has written the snapshot, so these listeners need no poll to hear of it. */
  noteWrite(snapshotId: string, revision: string, valueOfWrite: () => Value): void {
    if (this.watches.has(snapshotId)) {
      this.announce(snapshotId, revision, valueOfWrite());
    }
    this.changes.hurry(snapshotId, { except: this.poll });
  }

  private readonly poll = async (): Promise<void> => {
    const watched = [...this.watches].map(([snapshotId, { revision }]) => ({ snapshotId, known: revision }));
    const revisions = await readRevisions(
      this.query,
      watched.map(({ snapshotId }) => snapshotId),
    );
    for (const { snapshotId, known } of watched) {
      const revision = revisions.get(toColumn(snapshotId));
      if (revision === known) {
        continue;
      }
      const value = await this.load(snapshotId);
      const isStillNews = this.watches.get(snapshotId)?.revision === known;
      if (isStillNews) {
        this.announce(snapshotId, revision, value);
      }
    }
  };

  private announce(snapshotId: string, revision: string | undefined, value: Value): void {
    const watch = this.watches.get(snapshotId);
    if (!watch) {
      return;
    }
    watch.revision = revision;
    for (const listener of watch.listeners) {
      callListener(() => listener(value));
    }
  }
}

/** The revision of each of these snapshots that exists, by its id as a column holds it. */
async function readRevisions(query: Query, snapshotIds: string[]): Promise<Map<string, string>> {
  const rows = await query<{ id: string; revision: string }>(
    "select id, key || '.' || revision as revision from genkit_chat_snapshots where id = any($1::text[])",
    [snapshotIds.map(toColumn)],
  );
  return new Map(rows.map(({ id, revision }) => [id, revision]));
}
