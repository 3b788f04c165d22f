// Genkit and Next.js each listen for SIGTERM, and exit at once. So the signal is held back until the drains are over.
import { ignore } from '../util/waiting';

type Drain = () => Promise<void>;

/** One for the process, however many copies of this module a bundler has made. */
const SUPERVISOR = Symbol.for('genkit-chat-transport.supervisor');
interface Supervisor {
  drains: Set<Drain>;
  uninstall(): void;
}

/** Runs `task` again and again with a pause between, until the function that it gives is called. It keeps no process alive. */
export function repeat(task: () => Promise<unknown>, pauseMs: number): () => void {
  let isOn = true;
  const timer = setTimeout(() => void task().then(() => isOn && timer.refresh()), pauseMs).unref();
  return () => {
    isOn = false;
    clearTimeout(timer);
  };
}

/** Runs `drain` on SIGTERM, before any other listener, until the function that it gives is called. */
export function beforeSigterm(drain: Drain): () => void {
  const supervisor: Supervisor = Reflect.get(process, SUPERVISOR) ?? install();
  supervisor.drains.add(drain);
  return () => {
    if (supervisor.drains.delete(drain) && supervisor.drains.size === 0) {
      supervisor.uninstall();
    }
  };
}

function install(): Supervisor {
  const drains = new Set<Drain>();
  const { emit } = process;
  let state: 'armed' | 'draining' | 'off' = 'armed';
  // Without a listener, the signal ends the process by itself.
  const hold = () => {};

  function uninstall(): void {
    state = 'off';
    Reflect.deleteProperty(process, SUPERVISOR);
    process.off('SIGTERM', hold);
    // Another library may have wrapped ours since, which then just passes everything on.
    if (process.emit === holdingEmit) {
      process.emit = emit;
    }
  }

  async function drainAndPassOn(event: unknown[]): Promise<void> {
    state = 'draining';
    await Promise.all([...drains].map((drain) => drain().catch(ignore)));
    uninstall();
    if (!Reflect.apply(emit, process, event)) {
      process.kill(process.pid, 'SIGTERM');
    }
  }

  function holdingEmit(...event: unknown[]): boolean {
    if (event[0] !== 'SIGTERM' || state === 'off') {
      return Reflect.apply(emit, process, event);
    }
    // Process managers send the signal to a whole group, so it may come twice.
    if (state === 'armed') {
      void drainAndPassOn(event);
    }
    return true;
  }

  process.emit = holdingEmit as typeof emit;
  // Node.js binds `process.emit` when a signal gets its first listener, so they are all added anew.
  const listeners = process.rawListeners('SIGTERM') as (() => void)[];
  process.removeAllListeners('SIGTERM');
  for (const listener of [hold, ...listeners]) {
    process.on('SIGTERM', listener);
  }
  const supervisor = { drains, uninstall };
  Reflect.set(process, SUPERVISOR, supervisor);
  return supervisor;
}
