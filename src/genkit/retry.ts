import { toChatError } from './genkit-chat-error';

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

const MAX_DELAY_MS = 15_000;

export function shouldRetry(error: unknown, attempt: number, { maxAttempts = 5 }: RetryOptions): boolean {
  const { status, httpStatus = 0 } = toChatError(error);
  const mayPass = status === 'UNAVAILABLE' || httpStatus === 429 || httpStatus >= 500;
  return mayPass && attempt < maxAttempts;
}

export function delayBefore(attempt: number, { initialDelayMs = 500 }: RetryOptions): number {
  // Jitter keeps the clients of a restarted server from coming back together.
  const jitter = 0.5 + Math.random() / 2;
  return Math.min(initialDelayMs * 2 ** attempt, MAX_DELAY_MS) * jitter;
}
