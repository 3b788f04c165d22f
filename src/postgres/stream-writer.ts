import type { ActionStreamInput } from 'genkit/beta';
import { messageOf } from '../genkit/genkit-chat-error';
import { fieldsOf } from '../util/json';
import { ignore, sleep } from '../util/waiting';

const BATCH_MS = 50;
/** The waits between attempts at one batch: enough to get through a restart of the database. */
const RETRY_DELAYS_MS = [100, 400, 1500, 4000];

/** One row of a stream. The last has its ending. */
export interface Batch {
  chunks: unknown[];
  ending?: { output?: unknown; error?: { status: unknown; message: string } };
}

/** Writes a stream in batches, in order. `write` never waits for the database. */
export class StreamWriter<Chunk, Output> implements ActionStreamInput<Chunk, Output> {
  /** Chunks become JSON at once, since Genkit's are class instances that may still change. */
  private buffer: string[] = [];
  private timer: ReturnType<typeof setTimeout> | undefined;
  private position = 0;
  /** Once a batch is lost, no later one is written. */
  private writing: Promise<void> = Promise.resolve();
  private isEnded = false;
  private isLost = false;

  constructor(
    private readonly insert: (position: number, json: string, stream: { isEnded: boolean }) => Promise<void>,
    /** The writer is in this set for as long as it has buffered chunks. */
    private readonly unwritten: Set<{ drain(): Promise<void> }>,
  ) {}

  async write(chunk: Chunk): Promise<void> {
    if (this.isEnded || this.isLost) {
      return;
    }
    this.unwritten.add(this);
    this.buffer.push(JSON.stringify(chunk) ?? 'null');
    this.timer ??= setTimeout(() => this.flush(undefined).catch(ignore), BATCH_MS);
  }

  done(output: Output): Promise<void> {
    return this.end({ output });
  }

  error(error: unknown): Promise<void> {
    return this.end({ error: { status: fieldsOf(error).status, message: messageOf(error) } });
  }

  /** Writes what is buffered now, without waiting for a batch to fill. */
  async drain(): Promise<void> {
    clearTimeout(this.timer);
    await (this.buffer.length > 0 && !this.isEnded ? this.flush(undefined) : this.writing);
  }

  private async end(ending: Batch['ending']): Promise<void> {
    if (this.isEnded) {
      return;
    }
    this.isEnded = true;
    clearTimeout(this.timer);
    await this.flush(ending);
  }

  /** The batch is cut when its turn comes, so a slow database gets fewer and larger ones. */
  private flush(ending: Batch['ending']): Promise<void> {
    this.writing = this.writing.then(() => {
      const json = `{"chunks":[${this.buffer.join()}]${ending ? `,"ending":${JSON.stringify(ending)}` : ''}}`;
      this.buffer = [];
      this.unwritten.delete(this);
      this.timer = undefined;
      return this.insertWithRetries(this.position++, json, { isEnded: ending !== undefined });
    });
    this.writing.catch(() => this.giveUp());
    return this.writing;
  }

  private giveUp(): void {
    this.isLost = true;
    this.buffer = [];
    this.unwritten.delete(this);
  }

  private async insertWithRetries(...batch: Parameters<StreamWriter<Chunk, Output>['insert']>): Promise<void> {
    for (const delayMs of RETRY_DELAYS_MS) {
      try {
        return await this.insert(...batch);
      } catch {
        await sleep(delayMs);
      }
    }
    return this.insert(...batch);
  }
}
