import type { UIMessageChunk } from 'ai';
import { deferred, nextTask } from '../util/waiting';
import type { Emit } from './chunks';

/** More deltas of one block than this, waiting in a row, are a backlog and not live typing. */
const MAX_UNMERGED_DELTAS = 4;
/** React gives up after 50 renders without a break, and each chunk is a render. */
const CHUNKS_BETWEEN_BREAKS = 16;

/** A stream that is written to at the source's pace, and that ends with its `finish` chunk. */
export function createChunkStream(onCancel: () => void): { stream: ReadableStream<UIMessageChunk>; emit: Emit } {
  const queue = new ChunkQueue();
  const stream = new ReadableStream<UIMessageChunk>(
    {
      async pull(controller) {
        const chunk = await queue.take();
        controller.enqueue(chunk);
        if (chunk.type === 'finish') {
          return controller.close();
        }
        for (const transient of queue.takeTransients()) {
          controller.enqueue(transient);
        }
      },
      cancel: onCancel,
    },
    { highWaterMark: 0 },
  );
  return { stream, emit: (chunk) => queue.add(chunk) };
}

class ChunkQueue {
  /** Chunks are taken from `outgoing`, which is reversed, and added to `incoming`. */
  private incoming: UIMessageChunk[] = [];
  private outgoing: UIMessageChunk[] = [];
  private deltasInRow = 0;
  private takenSinceBreak = 0;
  private wakeReader: (() => void) | undefined;

  /** Each chunk costs the SDK a copy of the message and a render, so a backlog of deltas goes as one. */
  add(chunk: UIMessageChunk): void {
    const last = this.incoming.at(-1);
    // Only one block is open at a time.
    if (last?.type === chunk.type && 'delta' in last && 'delta' in chunk) {
      if (++this.deltasInRow > MAX_UNMERGED_DELTAS) {
        last.delta += chunk.delta;
        return;
      }
    } else {
      this.deltasInRow = 1;
    }
    this.incoming.push(chunk);
    this.wakeReader?.();
  }

  async take(): Promise<UIMessageChunk> {
    // The break also lets a source that has more ready run ahead, which is what builds a backlog.
    if (this.takenSinceBreak >= CHUNKS_BETWEEN_BREAKS) {
      this.takenSinceBreak = 0;
      await nextTask();
    }
    for (;;) {
      if (this.outgoing.length === 0) {
        [this.outgoing, this.incoming] = [this.incoming.reverse(), []];
      }
      const chunk = this.outgoing.pop();
      if (chunk) {
        if (!('transient' in chunk)) {
          this.takenSinceBreak++;
        }
        return chunk;
      }
      await this.nextAddition();
    }
  }

  /** Those that are next in line. They cause no render, and a pull for each would cost more than making them did. */
  takeTransients(): UIMessageChunk[] {
    return this.outgoing.splice(this.outgoing.findLastIndex((chunk) => !('transient' in chunk)) + 1).reverse();
  }

  private async nextAddition(): Promise<void> {
    const added = deferred();
    this.wakeReader = added.resolve;
    await added.promise;
    this.wakeReader = undefined;
  }
}
