import type { UIMessageChunk } from 'ai';
import type { Emit } from './types';

/** More deltas of one block than this, waiting in a row, are a backlog and not live typing. */
const BACKLOG = 4;

type Delta = { delta?: string; inputTextDelta?: string; toolCallId?: string };

/** More microtasks than it takes to fetch and translate a read that has already arrived. */
const MICROTASKS_PER_READ = 32;

/**
 * A stream that is written to at the source's pace, and that ends with its `finish` chunk.
 * It gathers up to `readAhead` chunks that are ready at once: React gives up after 50 renders without a break.
 */
export function createChunkStream(
  onCancel: () => void,
  readAhead = 0,
): { stream: ReadableStream<UIMessageChunk>; emit: Emit } {
  let queue: UIMessageChunk[] = [];
  // Microtasks since the last chunk came.
  let idle = 0;
  let isEnded = false;
  let isCancelled = false;
  let wake: (() => void) | undefined;

  const stream = new ReadableStream<UIMessageChunk>(
    {
      async pull(controller) {
        if (!queue.length) await new Promise<void>((resolve) => (wake = resolve));
        for (idle = 0; idle < MICROTASKS_PER_READ && queue.length < readAhead; idle++) await idle;
        if (isCancelled) return;
        for (const chunk of mergeBacklog(queue)) controller.enqueue(chunk);
        queue = [];
        if (isEnded) controller.close();
      },
      cancel() {
        isCancelled = true;
        onCancel();
      },
    },
    { highWaterMark: 0 },
  );

  function emit(chunk: UIMessageChunk): void {
    if (isEnded) return;
    isEnded = chunk.type === 'finish';
    queue.push(chunk);
    idle = 0;
    wake?.();
  }

  return { stream, emit };
}

/** Each chunk costs the SDK a copy of the message and a render, so a run of deltas goes as one. */
function mergeBacklog(chunks: UIMessageChunk[]): UIMessageChunk[] {
  const merged: UIMessageChunk[] = [];
  let runLength = 0;
  let previous: (Delta & UIMessageChunk) | undefined;
  for (const chunk of chunks as (Delta & UIMessageChunk)[]) {
    const field = chunk.delta === undefined ? 'inputTextDelta' : 'delta';
    // Only one block is open at a time, but the inputs of several calls may alternate.
    const goesOn = chunk[field] && previous?.type === chunk.type && previous.toolCallId === chunk.toolCallId;
    runLength = goesOn ? runLength + 1 : 0;
    if (previous && runLength >= BACKLOG) {
      previous[field] += chunk[field] ?? '';
    } else {
      merged.push(chunk);
      previous = chunk;
    }
  }
  return merged;
}
