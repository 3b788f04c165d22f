import type { SessionSnapshot, SessionStore, SessionStoreOptions } from 'genkit/beta';
import { type ChatState, chatRecordOf } from '../../../formats/chat-record';
import { copyAsJson } from '../../../util/json';
import { ignore } from '../../../util/waiting';

export type ChatSnapshot = Omit<SessionSnapshot, 'state'> & { state?: ChatState };
type Listener = (snapshot: ChatSnapshot) => void;

/** How often a store that announces no changes is asked whether a turn should stop. */
const POLL_MS = 250;

/** The app's session store, with the guarantees that not every store gives by itself. */
export class Snapshots {
  private readonly lastSaves = new Map<string, Promise<unknown>>();
  /** By the turn's token, since a store that keeps users apart may hold one snapshot id for each of them. */
  private readonly listeners = new Map<string | undefined, Set<Listener>>();

  constructor(
    private readonly store: SessionStore,
    private readonly report: (error: unknown) => void,
  ) {}

  get(
    lookup: { sessionId: string } | { snapshotId: string },
    { context }: SessionStoreOptions,
  ): Promise<ChatSnapshot | undefined> {
    return this.store.getSnapshot({ ...lookup, context });
  }

  /** Gives the snapshot as it is afterwards, changed or not. Saves to one id are queued, since `FileSessionStore`'s overlap. */
  async save(
    snapshotId: string,
    change: (current: ChatSnapshot | undefined) => ChatSnapshot | null,
    options: SessionStoreOptions,
  ): Promise<ChatSnapshot | undefined> {
    const saving = (this.lastSaves.get(snapshotId) ?? Promise.resolve()).then(() =>
      this.saveNow(snapshotId, change, options),
    );
    const settled = saving.catch(ignore);
    this.lastSaves.set(snapshotId, settled);
    await settled;
    if (this.lastSaves.get(snapshotId) === settled) {
      this.lastSaves.delete(snapshotId);
    }
    return saving;
  }

  /** Calls `listener` when a running turn may have changed, here or on another instance, until `signal` aborts. */
  watch(running: ChatSnapshot, listener: Listener, options: SessionStoreOptions, signal: AbortSignal): void {
    const token = tokenOf(running);
    const listeners = this.listeners.get(token) ?? new Set();
    this.listeners.set(token, listeners.add(listener));
    const stopWatchingStore = this.subscribe(running.snapshotId, listener, options);
    signal.addEventListener('abort', () => {
      listeners.delete(listener);
      if (listeners.size === 0) {
        this.listeners.delete(token);
      }
      // A store may be going through its listeners right now.
      queueMicrotask(() => stopWatchingStore?.());
    });
  }

  private async saveNow(
    snapshotId: string,
    change: (current: ChatSnapshot | undefined) => ChatSnapshot | null,
    options: SessionStoreOptions,
  ) {
    const seen: { before?: ChatSnapshot; after?: ChatSnapshot } = {};
    const savedId = await this.store.saveSnapshot(
      snapshotId,
      (current) => {
        const changed = change(current);
        seen.before = current;
        // Firestore rejects `undefined`, and no store may share an object with a draft that still grows.
        seen.after = changed ? copyAsJson(changed) : undefined;
        // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
        return (seen.after ?? null) as SessionSnapshot | null;
      },
      options,
    );
    if (savedId === null || !seen.after) {
      return seen.before;
    }
    for (const listener of this.listeners.get(tokenOf(seen.after)) ?? []) {
      listener(seen.after);
    }
    return seen.after;
  }

  private subscribe(snapshotId: string, listener: Listener, options: SessionStoreOptions) {
    try {
      if (this.store.onSnapshotStateChange) {
        return this.store.onSnapshotStateChange(snapshotId, listener, options);
      }
    } catch (error) {
      this.report(error);
    }
    return this.poll(snapshotId, listener, options);
  }

  private poll(snapshotId: string, listener: Listener, options: SessionStoreOptions): () => void {
    const timer = setInterval(async () => {
      const snapshot = await this.get({ snapshotId }, options).catch(ignore);
      if (snapshot) {
        listener(snapshot);
      }
    }, POLL_MS);
    return () => clearInterval(timer);
  }
}

function tokenOf({ state }: ChatSnapshot): string | undefined {
  return chatRecordOf(state)?.turn?.token;
}
