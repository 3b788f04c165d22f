import type { ChatState } from '../../../formats/chat-record';
import { ignore, sleep } from '../../../util/waiting';
import type { ChatSnapshot } from '../store/snapshots';
import type { StoredChat } from '../store/stored-chat';
import { closed, isRunning, type TurnEnding, turnOf, withDraft } from '../store/stored-turn';

/** The waits between attempts at a turn's last save: enough to get through a restart of the database. */
const CLOSING_DELAYS_MS = [50, 200, 750, 2000, 4000];

/** Keeps a running turn's snapshot up to date, and learns from it when the turn should stop. */
export class DraftSaver {
  private readonly closing = new AbortController();
  private lastSave: Promise<unknown> = Promise.resolve();
  private nextSave: Promise<void> | undefined;

  constructor(
    private readonly chat: StoredChat,
    private readonly snapshot: ChatSnapshot,
    private readonly turn: { draft(): ChatState; stop(): void },
  ) {}

  start(): void {
    this.chat.services.snapshots.watch(
      this.snapshot,
      (changed) => this.check(changed),
      this.chat.options,
      this.closing.signal,
    );
    void this.beat();
  }

  /** Saves the draft as it is by then. Callers that come while a save waits for its turn share it. */
  save(): Promise<void> {
    this.nextSave ??= this.lastSave.then(async () => {
      this.nextSave = undefined;
      if (this.closing.signal.aborted) {
        return;
      }
      this.check(await this.chat.update(this.snapshot, (current) => withDraft(current, this.turn.draft())));
    });
    this.lastSave = this.nextSave.catch(ignore);
    return this.nextSave;
  }

  /** Gives the snapshot as it is stored: closed by this call or by another instance, or `undefined` if it was deleted. */
  async close(draft: ChatState, ending: TurnEnding): Promise<ChatSnapshot | undefined> {
    this.closing.abort();
    const attempt = () => this.chat.update(this.snapshot, (current) => closed(withDraft(current, draft), ending));
    for (const delayMs of CLOSING_DELAYS_MS) {
      try {
        return await attempt();
      } catch (error) {
        this.chat.services.errors.report(error);
        await sleep(Math.min(delayMs, this.chat.services.heartbeatMs));
      }
    }
    return attempt();
  }

  private async beat(): Promise<void> {
    const { heartbeatMs, errors } = this.chat.services;
    const { signal } = this.closing;
    await sleep(heartbeatMs, signal);
    while (!signal.aborted) {
      await Promise.all([sleep(heartbeatMs, signal), this.save().catch(errors.report)]);
    }
  }

  /** The turn also stops if another instance has closed it, or if its chat is gone. */
  private check(stored: ChatSnapshot | undefined): void {
    if (this.closing.signal.aborted) {
      return;
    }
    if (!isRunning(stored, turnOf(this.snapshot)?.token) || turnOf(stored)?.isStopRequested) {
      this.turn.stop();
    }
  }
}
