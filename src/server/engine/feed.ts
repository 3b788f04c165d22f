import type { AgentResult } from '../../genkit/protocol';
import { deferred } from '../../util/waiting';

/** A turn's stream so far. It is written once, and any number of readers go through the same text from its start. */
export class Feed {
  /** Each chunk as JSON. */
  readonly chunks: string[] = [];
  /** The turn's result as JSON, once it has ended. */
  result: string | undefined;
  length = 0;
  private readonly ending = deferred();
  private held: Promise<void> | undefined;
  private readonly waiting = new Set<() => void>();

  get ended(): Promise<void> {
    return this.ending.promise;
  }

  add(chunk: object): void {
    const json = JSON.stringify(chunk);
    this.inOrder(() => this.addJson(json));
  }

  /** Only the first ending counts. */
  end(result: AgentResult): void {
    const json = JSON.stringify(result);
    this.inOrder(() => this.endWithJson(json));
  }

  /** Holds back all that comes from now on, until `work` has ended in any way. */
  holdUntil(work: Promise<unknown>): void {
    const held = Promise.allSettled([this.held, work]).then(() => {
      if (this.held === held) {
        this.held = undefined;
      }
    });
    this.held = held;
  }

  /** Calls `wake` once, at the next chunk or the end. Gives a function that cancels the wait. */
  onChange(wake: () => void): () => void {
    this.waiting.add(wake);
    return () => this.waiting.delete(wake);
  }

  /** Hands on each chunk, from the first, until the feed has ended. */
  async pipeTo(write: (json: string) => unknown): Promise<void> {
    for (let position = 0; position < this.chunks.length || !this.result; ) {
      const chunk = this.chunks[position];
      if (chunk === undefined) {
        await new Promise<void>((resolve) => this.onChange(resolve));
      } else {
        position++;
        await write(chunk);
      }
    }
  }

  async copyTo(target: Feed): Promise<void> {
    await this.pipeTo((json) => target.addJson(json));
    target.endWithJson(this.result);
  }

  private inOrder(write: () => void): void {
    if (this.held) {
      this.holdUntil(this.held.then(write));
    } else {
      write();
    }
  }

  addJson(json: string): void {
    if (this.result) {
      return;
    }
    this.chunks.push(json);
    this.length += json.length;
    this.wakeReaders();
  }

  endWithJson(json: string | undefined): void {
    this.result ??= json;
    this.ending.resolve();
    this.wakeReaders();
  }

  private wakeReaders(): void {
    const woken = [...this.waiting];
    this.waiting.clear();
    for (const wake of woken) {
      wake();
    }
  }
}
