import { whenAborted } from '../util/waiting';
import { connectionLost, toChatError } from './errors';

const MAX_DELAY_MS = 15_000;

/** One request of a turn. It is aborted with the turn, or once it has been silent for too long. */
export class Connection {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  private readonly abort = () => this.controller.abort();
  private heardAt = Date.now();
  private silenceTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly turnSignal: AbortSignal) {
    turnSignal.addEventListener('abort', this.abort);
    if (turnSignal.aborted) {
      this.abort();
    }
  }

  /** Waits for the response. An injected `fetch` may not watch the signal. */
  async open(request: Promise<Response>): Promise<Response> {
    const response = await Promise.race([request, whenAborted(this.signal)]);
    if (!response) {
      throw connectionLost();
    }
    this.noteLife();
    return response;
  }

  noteLife(): void {
    this.heardAt = Date.now();
  }

  /** One timer checks now and then, since setting a new one for each token would slow the stream. */
  allowSilence(ms: number): void {
    clearTimeout(this.silenceTimer);
    const left = this.heardAt + ms - Date.now();
    if (left > 0) {
      this.silenceTimer = setTimeout(() => this.allowSilence(ms), left);
    } else {
      this.abort();
    }
  }

  allowAnySilence(): void {
    clearTimeout(this.silenceTimer);
  }

  release(): void {
    this.allowAnySilence();
    this.turnSignal.removeEventListener('abort', this.abort);
  }
}

/** How the transport replaces a lost connection. */
export interface RetryOptions {
  /**
   * How many attempts in a row may bring no progress. A new frame is progress, and so is a connection that stays
   * open for a second.
   * @default 5
   */
  maxAttempts?: number;
  /**
   * The longest wait before the first attempt, in milliseconds. It doubles with each attempt, up to 15 seconds.
   * @default 500
   */
  initialDelayMs?: number;
}

export function hasAttemptsLeft(attempt: number, { maxAttempts = 5 }: RetryOptions): boolean {
  return attempt < maxAttempts;
}

export function shouldRetry(error: unknown, attempt: number, retry: RetryOptions): boolean {
  const { status, httpStatus = 0 } = toChatError(error);
  const mayPass = status === 'UNAVAILABLE' || httpStatus === 429 || httpStatus >= 500;
  return mayPass && hasAttemptsLeft(attempt, retry);
}

export function delayBefore(attempt: number, { initialDelayMs = 500 }: RetryOptions): number {
  // Jitter keeps the clients of a restarted server from coming back together.
  const jitter = 0.5 + Math.random() / 2;
  return Math.min(initialDelayMs * 2 ** attempt, MAX_DELAY_MS) * jitter;
}
