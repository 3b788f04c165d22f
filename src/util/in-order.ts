import { ignore } from './waiting';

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
