import { toChatError } from '../genkit-chat-error';

export interface RetryOptions {
  /** Attempts in a row that bring no new frame. @default 5 */
  maxAttempts?: number;
  /** The longest first wait. It doubles with each attempt, up to 15 seconds. @default 500 */
  initialDelayMs?: number;
}

const MAX_DELAY_MS = 15_000;

export function shouldRetry(error: unknown, attempt: number, { maxAttempts = 5 }: RetryOptions): boolean {
  const { status, httpStatus = 0 } = toChatError(error);
  return attempt < maxAttempts && (status === 'UNAVAILABLE' || httpStatus === 429 || httpStatus >= 500);
}

/** Waits before the next attempt. It takes over `signal.onabort`, so that an abort ends the wait. */
export function backOff(attempt: number, { initialDelayMs = 500 }: RetryOptions, signal: AbortSignal): Promise<void> {
  // Jitter keeps the clients of a restarted server from coming back together.
  const delay = Math.min(initialDelayMs * 2 ** attempt, MAX_DELAY_MS) * (0.5 + Math.random() / 2);
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, delay);
    signal.onabort = () => {
      clearTimeout(timer);
      resolve();
    };
  });
}
