import type { AbstractChat, UIMessage } from 'ai';
import { deferred, ignore, nextTask, within } from '../util/waiting';
import type { ObservedTransport } from './observed-transport';

/** Longer than a tool has to finish after Stop. */
const STOP_PATIENCE_MS = 8000;

export interface TurnHost {
  isAttached(): boolean;
  /** True if a turn may be running that the SDK is not streaming. */
  hasUnseenTurn(): boolean;
  stopOnServer(): Promise<void>;
  /** The server may have more of the stopped turn than the screen has. */
  onStoppedUnseen(): void;
  onCallEnded(): void;
}

/** Knows whether a chat is at work, and stops or leaves its turn at any moment of it. */
export class TurnControl<UI_MESSAGE extends UIMessage> {
  /** Calls to the SDK that have not returned. Its status alone misses the moments before a request. */
  private callsUnderWay = 0;
  private stopsUnderWay = 0;
  /** Resolves once the latest call has reached the transport, or has returned. Reading a file takes a while. */
  private started = Promise.resolve();
  private markStarted: () => void = ignore;
  private finished = deferred();

  constructor(
    private readonly chat: AbstractChat<UI_MESSAGE>,
    private readonly requests: ObservedTransport<UI_MESSAGE>,
    private readonly host: TurnHost,
  ) {}

  get isBusy(): boolean {
    return this.callsUnderWay > 0 || this.isStreaming;
  }

  get isStopping(): boolean {
    return this.stopsUnderWay > 0;
  }

  /** Makes a call to the SDK. The chat is busy from this moment until the call returns. */
  run(call: () => Promise<void>): Promise<void> {
    return this.runAfter(undefined, call);
  }

  /** Stops the turn under way and then makes the call, with no gap for a queued message to take. */
  runInstead(call: () => Promise<void>): Promise<void> {
    return this.runAfter(this.isBusy || this.host.hasUnseenTurn() ? this.stopTurn() : undefined, call);
  }

  noteRequestStarted(): void {
    this.markStarted();
  }

  noteRequestFinished(): void {
    this.finished.resolve();
    this.finished = deferred();
  }

  async stop(): Promise<void> {
    if (this.isBusy || this.host.hasUnseenTurn()) {
      return this.stopTurn();
    }
    // An answer to a call goes by itself, a moment after it was given.
    const before = this.requests.last;
    await nextTask();
    if (this.requests.last !== before && this.requests.last?.kind === 'continue') {
      await this.stopTurn();
    }
  }

  /** Closes the connection, but not before the server has the turn, nor if the chat is back on the page by then. */
  async letGo(): Promise<void> {
    await this.started;
    const request = this.requests.last;
    if (request?.kind !== 'join') {
      await request?.answered.promise;
    }
    if (!this.host.isAttached() && this.isBusy) {
      await this.chat.stop();
    }
  }

  private get isStreaming(): boolean {
    return this.chat.status === 'submitted' || this.chat.status === 'streaming';
  }

  private async runAfter(wait: Promise<void> | undefined, call: () => Promise<void>): Promise<void> {
    const started = deferred();
    this.started = started.promise;
    this.callsUnderWay++;
    try {
      if (wait) {
        await wait;
      }
      this.markStarted = started.resolve;
      await call();
    } finally {
      started.resolve();
      this.callsUnderWay--;
      this.host.onCallEnded();
    }
  }

  private async stopTurn(): Promise<void> {
    await this.started;
    const isUnseen = this.host.hasUnseenTurn();
    if (!this.isStreaming && !isUnseen) {
      return;
    }
    this.stopsUnderWay++;
    const hasStopped = await within(
      STOP_PATIENCE_MS,
      this.stopAndDrain().catch(() => false),
    );
    if (!hasStopped) {
      // The server cannot be reached, but the screen still has to stop. The SDK would wait for a busy `onToolCall`.
      void this.chat.stop();
    }
    // The SDK now asks whether to send by itself, and then returns from its call.
    await nextTask();
    this.stopsUnderWay--;
    if (!hasStopped || isUnseen) {
      this.host.onStoppedUnseen();
    }
  }

  private async stopAndDrain(): Promise<boolean> {
    const finished = this.finished.promise;
    await this.host.stopOnServer();
    if (this.isStreaming) {
      await finished;
    }
    return true;
  }
}
