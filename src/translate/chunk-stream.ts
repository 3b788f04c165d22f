import type { UIMessageChunk } from 'ai';
import type { Emit } from './types';

/** This many deltas of one block, waiting in a row, are a backlog and not live typing. */
const BACKLOG = 8;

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
  if (chunks.length < BACKLOG) return chunks;
  const runs: UIMessageChunk[][] = [];
  for (const chunk of chunks) {
    const run = runs.at(-1);
    if (run?.[0] && isSameRun(run[0], chunk)) run.push(chunk);
    else runs.push([chunk]);
  }
  return runs.flatMap((run) => {
    const [first] = run;
    if (!first || run.length < BACKLOG) return run;
    const text = run.map(deltaOf).join('');
    return 'inputTextDelta' in first ? { ...first, inputTextDelta: text } : { ...first, delta: text };
  });
}

function isSameRun(first: UIMessageChunk, next: UIMessageChunk): boolean {
  if (first.type === 'tool-input-delta') return next.type === first.type && next.toolCallId === first.toolCallId;
  // Only one block is open at a time.
  return 'delta' in first && next.type === first.type;
}

function deltaOf(chunk: UIMessageChunk): string {
  if ('delta' in chunk) return chunk.delta;
  return 'inputTextDelta' in chunk ? chunk.inputTextDelta : '';
}
