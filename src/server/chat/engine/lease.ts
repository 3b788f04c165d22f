import type { ChatState } from '../../../formats/chat-record';
import type { Message } from '../../../genkit/protocol';
import { ignore, sleep } from '../../../util/waiting';
import type { AgentRun, Ending } from '../agent/agent-run';
import { recentFromIn } from '../agent/compaction/summary';
import type { Content, Head, Header } from '../store/turn-store';
import type { Chat } from './chat';
import {
  closedHeader,
  closedMessages,
  isRunning,
  isSameSnapshot,
  MISSED_HEARTBEATS,
  turnOf,
  withHeartbeat,
  withKept,
  withoutBody,
  withTurn,
} from './endings';
import { sharedLength } from './succession';

/** A running turn's hold on its chat. It saves the turn's changes, and learns from the store when to stop. */
export class Lease {
  private readonly stopper = new AbortController();
  /** Aborts once the turn is asked to stop, another instance has closed it, or its chat is gone. */
  readonly stopSignal = this.stopper.signal;
  /** `lost`: another instance has closed or taken the turn, or may have before its chat was deleted. */
  fate: 'held' | 'deleted' | 'lost' = 'held';
  private renewedAt = performance.now();
  private readonly closing = new AbortController();
  /** The messages that the turn was stored with, as far as it has left them alone. No save sends them again. */
  private untouched: Message[];
  private savedJson: string | undefined;
  private lastSave: Promise<unknown> = Promise.resolve();
  private nextSave: Promise<void> | undefined;

  /** `begun` is the content that the turn was stored with. The draft's messages have the same offset. */
  constructor(
    private readonly chat: Chat,
    private readonly head: Head,
    private readonly begun: Content,
    private readonly draft: Pick<AgentRun, 'state' | 'files' | 'ownUsage'>,
  ) {
    this.untouched = begun.state.messages ?? [];
  }

  /** Saves at each heartbeat, until the lease is closed. */
  async hold(heartbeatMs: number, report: (error: unknown) => void): Promise<void> {
    const { signal } = this.closing;
    this.chat.watch(this.head.snapshotId, (changed) => this.check(changed), signal);
    await sleep(heartbeatMs, signal);
    while (!signal.aborted) {
      await Promise.all([sleep(heartbeatMs, signal), this.save().catch(report)]);
    }
  }

  /** Saves the draft as it is by then. Callers that come while a save waits for its turn share it. */
  save(): Promise<void> {
    this.nextSave ??= this.lastSave.then(async () => {
      this.nextSave = undefined;
      if (!this.closing.signal.aborted) {
        await this.write(this.draft.state(), withHeartbeat);
      }
    });
    this.lastSave = this.nextSave.catch(ignore);
    return this.nextSave;
  }

  /** Gives the head as it is stored: closed by this call or by another instance, or `undefined` if it was deleted. */
  async close(ending: Ending): Promise<Head | undefined> {
    this.closing.abort();
    await this.lastSave;
    const state = this.draft.state();
    const messages = closedMessages(state.messages ?? [], ending);
    return this.write({ ...state, ...withoutBody(this.head), messages }, (current) =>
      closedHeader(withHeartbeat(current), ending),
    );
  }

  /** Saves the draft for the last time, and lets any other instance take the turn over at once. */
  async release(): Promise<Head | undefined> {
    this.closing.abort();
    await this.lastSave;
    const { recovery } = turnOf(this.head) ?? {};
    return this.write(this.draft.state(), (current) =>
      withTurn(withHeartbeat(current), { recovery: recovery && { ...recovery, isReleased: true } }),
    );
  }

  /** A draft that has not changed is left out, so a heartbeat alone writes no message. */
  private async write({ messages = [], ...rest }: ChatState, change: (current: Head) => Header) {
    const kept = sharedLength(this.untouched, messages);
    this.untouched = this.untouched.slice(0, kept);
    const offset = this.begun.offset + kept;
    const json = JSON.stringify({
      offset,
      state: { ...rest, messages: messages.slice(kept) },
    });
    // Parsed anew, since the draft goes on growing while the store works.
    const content: Content | undefined = json === this.savedJson ? undefined : JSON.parse(json);
    // A write that fails may have been stored all the same.
    this.savedJson = undefined;
    // No stored message may refer to a file that is not there yet.
    await this.draft.files.settled();
    const recentFrom = recentFromIn(messages.slice(kept));
    const notes = { usage: this.draft.ownUsage, ...(recentFrom && { recentFrom }) };
    const stored = await this.chat.update(
      this.head,
      (current) => withKept(withTurn(change(current), notes), offset),
      content,
    );
    this.savedJson = json;
    this.check(stored);
    this.renewedAt = performance.now();
    return stored;
  }

  private check(stored: Head | undefined): void {
    const { token, heartbeatMs = 0 } = turnOf(this.head) ?? {};
    if (this.fate === 'held' && !isRunning(stored, token)) {
      const isDeleted = !isSameSnapshot(stored, this.head);
      const wasAlive = performance.now() - this.renewedAt <= heartbeatMs * MISSED_HEARTBEATS;
      this.fate = isDeleted && wasAlive ? 'deleted' : 'lost';
    }
    if ((this.fate !== 'held' || turnOf(stored)?.isStopRequested) && !this.closing.signal.aborted) {
      this.stopper.abort();
    }
  }
}
