// Genkit and Next.js each listen for SIGTERM, and exit at once. So their listeners hear of it only after the drains.
import { ignore } from '../util/waiting';

type Drain = () => Promise<void>;
/** With `listener`, as `once` makes them, `process.off` still finds a listener by the function that it wraps. Not so on Bun. */
type Listener = ((...event: unknown[]) => void) & { listener?: unknown };

/** One for the process, however many copies of this module a bundler has made. */
const HOLDER = Symbol.for('genkit-chat-transport.sigterm');

/** Runs `drain` on SIGTERM, before any other listener, until the function that it gives is called. */
export function beforeSigterm(drain: Drain): () => void {
  const holder: Pick<SignalHolder, 'add'> = Reflect.get(process, HOLDER) ?? new SignalHolder();
  return holder.add(drain);
}

/** It swaps each listener for one that does nothing. Wrapping `process.emit` would work on Node.js alone. */
class SignalHolder {
  private readonly drains = new Set<Drain>();
  /** By each stand-in, the listener whose place it has. */
  private readonly held = new Map<Listener, Listener>();
  private state: 'armed' | 'draining' | 'off' = 'armed';

  constructor() {
    Reflect.set(process, HOLDER, this);
    // First, so that the signal is never without a listener.
    process.on('SIGTERM', this.onSignal);
    process.on('newListener', this.onNewListener);
    this.holdOthers();
  }

  add(drain: Drain): () => void {
    this.drains.add(drain);
    return () => {
      if (this.drains.delete(drain) && this.drains.size === 0 && this.state === 'armed') {
        this.letGo();
      }
    };
  }

  private readonly onSignal = async (...event: unknown[]): Promise<void> => {
    // Process managers send the signal to a whole group, so it may come twice.
    if (this.state !== 'armed') {
      return;
    }
    this.state = 'draining';
    // Another chat server of this process may begin a turn meanwhile, which adds to the set.
    for (const begun = new Map<Drain, Promise<void>>(); [...this.drains].some((drain) => !begun.has(drain)); ) {
      for (const drain of this.drains) {
        begun.set(drain, begun.get(drain) ?? drain().catch(ignore));
      }
      await Promise.all(begun.values());
    }
    this.letGo();
    if (!Reflect.apply(process.emit, process, ['SIGTERM', ...event])) {
      process.kill(process.pid, 'SIGTERM');
    }
  };

  /** This is told before the listener is added. */
  private readonly onNewListener = (name: string | symbol): void => {
    if (name === 'SIGTERM') {
      queueMicrotask(() => this.state === 'off' || this.holdOthers());
    }
  };

  private holdOthers(): void {
    const listeners = this.listOthers();
    if (listeners.some((listener) => !this.held.has(listener))) {
      this.replaceOthers(listeners.map((listener) => (this.held.has(listener) ? listener : this.standInFor(listener))));
    }
  }

  private standInFor(listener: Listener): Listener {
    const standIn = Object.assign(() => {}, { listener: listener.listener ?? listener });
    this.held.set(standIn, listener);
    return standIn;
  }

  private letGo(): void {
    this.state = 'off';
    Reflect.deleteProperty(process, HOLDER);
    process.off('newListener', this.onNewListener);
    this.replaceOthers(this.listOthers().map((listener) => this.held.get(listener) ?? listener));
    process.off('SIGTERM', this.onSignal);
  }

  private listOthers(): Listener[] {
    return (process.rawListeners('SIGTERM') as Listener[]).filter((listener) => listener !== this.onSignal);
  }

  private replaceOthers(replacements: Listener[]): void {
    // From the last to the first, since `off` takes the last match, and a stand-in matches its listener too.
    for (const listener of this.listOthers().reverse()) {
      process.off('SIGTERM', listener);
    }
    for (const listener of replacements) {
      process.on('SIGTERM', listener);
    }
  }
}
