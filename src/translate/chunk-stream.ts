import type { UIMessageChunk } from 'ai';
import type { Emit } from './types';

/** More deltas of one block than this, waiting in a row, are a backlog and not live typing. */
const BACKLOG = 4;

type Delta = { delta?: string; inputTextDelta?: string; toolCallId?: string };

/** A stream that is written to at the source's pace, and that ends with its `finish` chunk. */
export function createChunkStream(onCancel: () => void): { stream: ReadableStream<UIMessageChunk>; emit: Emit } {
  let queue: UIMessageChunk[] = [];
  let isEnded = false;
  let isCancelled = false;
  let wake: (() => void) | undefined;

  const stream = new ReadableStream<UIMessageChunk>(
    {
      async pull(controller) {
        if (!queue.length) await new Promise<void>((resolve) => (wake = resolve));
        if (isCancelled) return;
        for (const chunk of mergeBacklog(queue)) controller.enqueue(chunk);
        queue = [];
        if (isEnded) controller.close();
      },
      cancel() {
        isCancelled = true;
        isEnded = true;
        onCancel();
      },
    },
    { highWaterMark: 0 },
  );

  function emit(chunk: UIMessageChunk): void {
    if (isEnded) return;
    isEnded = chunk.type === 'finish';
    queue.push(chunk);
    wake?.();
    wake = undefined;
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
