/** A timer that is set for longer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Waits for `ms`, or until the signal aborts. Never rejects. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, Math.min(ms, LONGEST_TIMER_MS));
    signal?.addEventListener('abort', wake);
    if (signal?.aborted) {
      wake();
    }

    function wake(): void {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    }
  });
}

/** Calls `listener` when the signal aborts, or at once if it has. */
export function onAbort(signal: AbortSignal, listener: () => void): void {
  signal.addEventListener('abort', listener, { once: true });
  if (signal.aborted) {
    listener();
  }
}

/** Resolves once the signal has aborted. */
export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, () => resolve()));
}

/** The promise's value, or `undefined` if the signal aborts first. It leaves no listener behind. */
export async function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  const aborted = deferred<undefined>();
  const wake = () => aborted.resolve(undefined);
  onAbort(signal, wake);
  try {
    return await Promise.race([promise, aborted.promise]);
  } finally {
    signal.removeEventListener('abort', wake);
  }
}

/** The promise's value, or `undefined` if it takes longer than `ms`. It leaves no timer behind. */
export async function within<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const timeIsUp = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), Math.min(ms, LONGEST_TIMER_MS));
  });
  try {
    return await Promise.race([promise, timeIsUp]);
  } finally {
    clearTimeout(timer);
  }
}

/** Lets the event loop turn once. A message does that at once, where a background tab delays timers by a second. */
export function nextTask(): Promise<void> {
  // React Native and some edge runtimes have no channels.
  if (typeof MessageChannel === 'undefined') {
    return sleep(0);
  }
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(undefined);
  });
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
}

export function deferred<T = void>(): Deferred<T> {
  let resolve: (value: T) => void = ignore;
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

export function ignore(): void {}

/** Runs the tasks that share a key one after another, in the order in which they were given. */
export class InOrder {
  private readonly lastTasks = new Map<string, Promise<unknown>>();

  run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const running = (this.lastTasks.get(key) ?? Promise.resolve()).then(task);
    const settled = running.catch(ignore).then(() => {
      if (this.lastTasks.get(key) === settled) {
        this.lastTasks.delete(key);
      }
    });
    this.lastTasks.set(key, settled);
    return running;
  }
}
