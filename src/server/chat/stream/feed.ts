import type { AgentResult } from '../../../genkit/protocol';
import { deferred } from '../../../util/waiting';

/** A turn's stream so far. It is written once, and any number of readers go through it from the start. */
export class Feed {
  /** Each chunk as JSON. */
  readonly chunks: string[] = [];
  result: AgentResult | undefined;
  length = 0;
  private readonly ending = deferred();
  private readonly waiting = new Set<() => void>();

  get ended(): Promise<void> {
    return this.ending.promise;
  }

  add(chunk: object): void {
    this.addJson(JSON.stringify(chunk));
  }

  addJson(json: string): void {
    if (this.result) {
      return;
    }
    this.chunks.push(json);
    this.length += json.length;
    this.wakeReaders();
  }

  /** Only the first ending counts. */
  end(result: AgentResult): void {
    this.result ??= result;
    this.ending.resolve();
    this.wakeReaders();
  }

  /** Calls `wake` once, at the next chunk or the end. Gives a function that cancels the wait. */
  onChange(wake: () => void): () => void {
    this.waiting.add(wake);
    return () => this.waiting.delete(wake);
  }

  /** Gives each chunk, from the first, until the feed has ended. */
  async *read(): AsyncGenerator<string> {
    for (let position = 0; position < this.chunks.length || !this.result; ) {
      const chunk = this.chunks[position];
      if (chunk === undefined) {
        await new Promise<void>((resolve) => this.onChange(resolve));
      } else {
        position++;
        yield chunk;
      }
    }
  }

  async copyTo(target: Feed, signal: AbortSignal): Promise<void> {
    for await (const json of this.read()) {
      if (signal.aborted) {
        return;
      }
      target.addJson(json);
    }
    if (this.result) {
      target.end(this.result);
    }
  }

  private wakeReaders(): void {
    for (const wake of this.waiting) {
      wake();
    }
    this.waiting.clear();
  }
}
