import type { ActionContext } from 'genkit';
import type { SessionSnapshot, SessionStore } from 'genkit/beta';
import { CATALOG, type ChatCatalog, type ChatListStore, deriveTitle, isChatListStore } from '../formats/chat-list';
import { copyAsJson, fieldsOf } from '../util/json';
import { InOrder, ignore } from '../util/waiting';
import { withTextForNesting } from './nested-values';
import {
  type ChatRef,
  type ChatSnapshot,
  type Content,
  type Head,
  type Header,
  NEEDS_PARENT,
  type NewSnapshot,
  OWN_TURN_STORE,
  type OwnTurnStore,
  type Place,
  type Slice,
  type TurnStore,
  toHeader,
  toSnapshot,
  withFirstHeartbeat,
  withoutHeader,
} from './store';

/** How often a store that announces no changes is asked for them. */
const POLL_MS = 250;

export function toTurnStore(
  store: SessionStore & { [OWN_TURN_STORE]?: OwnTurnStore },
  report: (error: unknown) => void,
): TurnStore {
  const list = isChatListStore(store) ? store : undefined;
  return (
    store[OWN_TURN_STORE]?.(store) ??
    new SessionStoreAdapter(withTextForNesting(store), list, Reflect.get(store, CATALOG), report)
  );
}

/** A `TurnStore` on any Genkit session store, which can only read and write a snapshot whole. */
class SessionStoreAdapter implements TurnStore {
  /** The snapshot that each head was read with, so that its content needs no second read. */
  private readonly snapshots = new WeakMap<Head, ChatSnapshot>();
  private readonly saves = new InOrder();
  /** By snapshot id. They hear of this instance's saves at once, however seldom the store is polled. */
  private readonly watchers = new Map<string, Set<(saved: Head) => void>>();

  constructor(
    private readonly store: SessionStore,
    private readonly list: ChatListStore | undefined,
    private readonly catalog: ChatCatalog | undefined,
    private readonly report: (error: unknown) => void,
  ) {}

  now(): number {
    return Date.now();
  }

  async head({ chatId, context }: ChatRef, snapshotId?: string): Promise<Head | undefined> {
    const head = await this.get(snapshotId ? { snapshotId } : { sessionId: chatId }, context);
    return snapshotId && head?.chatId !== chatId ? undefined : head;
  }

  async findChatId(snapshotId: string, context: ActionContext): Promise<string | undefined> {
    return (await this.get({ snapshotId }, context))?.chatId || undefined;
  }

  async read(_chat: ChatRef, head: Head, offset: number): Promise<Slice> {
    const state = withoutHeader(this.snapshots.get(head)?.state);
    return { head, offset, state: { ...state, messages: state.messages?.slice(offset) ?? [] } };
  }

  async readBefore(_chat: ChatRef, head: Head, { position }: Place, count: number) {
    const { messages = [] } = this.snapshots.get(head)?.state ?? {};
    return position > messages.length
      ? undefined
      : { messages: messages.slice(Math.max(position - count, 0), position) };
  }

  async create(chat: ChatRef, { header, basis, entry, ...content }: NewSnapshot): Promise<Head | undefined> {
    const messages = joined(basis && this.snapshots.get(basis), content);
    const snapshot = toSnapshot(withFirstHeartbeat(header, this.now()), { ...content.state, messages });
    const { head, isSaved } = await this.save(chat, header.snapshotId, (current) => (current ? undefined : snapshot));
    const { owner, agent } = header.record ?? {};
    if (isSaved && owner !== undefined && agent !== undefined) {
      await this.list?.recordChat({ id: chat.chatId, owner, agent, title: deriveTitle(messages) }).catch(this.report);
    }
    if (isSaved && entry) {
      await (this.catalog?.writeEntry(chat.chatId, entry) ??
        (entry.title && this.list?.renameChat(chat.chatId, entry.title)));
    }
    return head;
  }

  async update(
    chat: ChatRef,
    { snapshotId }: Head,
    change: (current: Head) => Header | undefined,
    content?: Content,
  ): Promise<Head | undefined> {
    const { head } = await this.save(chat, snapshotId, (current) => {
      const header = current && change(this.toHead(current));
      const changed = content && { ...content.state, messages: joined(current, content) };
      return header && toSnapshot(header, { ...current.state, ...changed });
    });
    return head;
  }

  watch(chat: ChatRef, snapshotId: string, listener: (head: Head | undefined) => void, signal: AbortSignal): void {
    const look = () => void this.head(chat, snapshotId).then(listener, ignore);
    // A store that keeps users apart may hold this snapshot id once for each of them.
    const onSave = (saved: Head) => (saved.record?.owner === chat.context.auth?.userId ? listener(saved) : look());
    const watchers = this.watchers.get(snapshotId) ?? new Set();
    this.watchers.set(snapshotId, watchers.add(onSave));
    const unsubscribe = this.subscribe(chat, snapshotId, listener, look);
    signal.addEventListener('abort', () => {
      if (watchers.delete(onSave) && watchers.size === 0) {
        this.watchers.delete(snapshotId);
      }
      // The store may be going through its listeners right now.
      queueMicrotask(() => unsubscribe?.());
    });
  }

  private subscribe({ context }: ChatRef, snapshotId: string, listener: (head: Head) => void, look: () => void) {
    try {
      if (this.store.onSnapshotStateChange) {
        return this.store.onSnapshotStateChange(snapshotId, (changed) => listener(this.toHead(changed)), { context });
      }
    } catch (error) {
      this.report(error);
    }
    const timer = setInterval(look, POLL_MS);
    return () => clearInterval(timer);
  }

  private async get(lookup: { sessionId: string } | { snapshotId: string }, context: ActionContext) {
    try {
      const snapshot = await this.store.getSnapshot({ ...lookup, context });
      return snapshot && this.toHead(snapshot);
    } catch (error) {
      // A store in files has nothing under an id that is too long for a file's name.
      if (fieldsOf(error).code === 'ENAMETOOLONG') {
        return undefined;
      }
      throw error;
    }
  }

  /** Saves to one id are queued, since not every store keeps them from overlapping. */
  private async save(
    { context }: ChatRef,
    snapshotId: string,
    change: (current: ChatSnapshot | undefined) => ChatSnapshot | undefined,
  ): Promise<{ head: Head | undefined; isSaved: boolean }> {
    const seen: { before?: ChatSnapshot; after?: ChatSnapshot } = {};
    function mutator(current: ChatSnapshot | undefined) {
      const changed = change(current);
      seen.before = current;
      // Firestore rejects `undefined`, and no store may share an object with a draft that still grows.
      seen.after = changed && copyAsJson(changed);
      // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
      return (seen.after ?? null) as SessionSnapshot | null;
    }
    const options = { context, [NEEDS_PARENT]: true };
    const savedId = await this.saves.run(snapshotId, () => this.store.saveSnapshot(snapshotId, mutator, options));
    if (savedId === null || !seen.after) {
      return { head: seen.before && this.toHead(seen.before), isSaved: false };
    }
    const head = this.toHead(seen.after);
    for (const watcher of this.watchers.get(snapshotId) ?? []) {
      watcher(head);
    }
    return { head, isSaved: true };
  }

  private toHead(snapshot: ChatSnapshot): Head {
    const head = { ...toHeader(snapshot), length: snapshot.state?.messages?.length ?? 0, readAt: this.now() };
    this.snapshots.set(head, snapshot);
    return head;
  }
}

function joined(earlier: ChatSnapshot | undefined, { offset, state }: Content) {
  return [...(earlier?.state?.messages?.slice(0, offset) ?? []), ...(state.messages ?? [])];
}
