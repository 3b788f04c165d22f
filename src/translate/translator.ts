import type { FinishReason, UIMessageChunk } from 'ai';
import type { AgentResult } from '../protocol';
import type { AnswerMetadata } from './answer-metadata';
import { createSteps, type StepsOptions } from './steps';
import type { Emit } from './types';

export interface TranslatorOptions extends StepsOptions {
  /** For a turn that continues a message: its `start`, then any parts that the SDK has to be told again. */
  opening?: UIMessageChunk[];
  /** The stream answers `reconnectToStream`, where any `start` wipes the message on the screen. */
  isReplay?: boolean;
}

const FINISH_REASONS: Record<string, FinishReason> = {
  stop: 'stop',
  length: 'length',
  blocked: 'content-filter',
  interrupted: 'tool-calls',
};

/** Translates one answer into UI chunks: `start`, its steps, `finish`. Every path to the screen goes through it. */
export function createTranslator(emit: Emit, options: TranslatorOptions) {
  const { answerId, opening, isReplay } = options;
  // A `start` with an id puts a bubble on the screen, so it waits for content.
  let isShown = false;
  let needsStart = !isReplay;
  const steps = createSteps((chunk) => {
    show();
    emit(chunk);
  }, options);
  // A continued message is on the screen anyway.
  if (opening && !isReplay) show();

  function show(): void {
    if (isShown) return;
    isShown = true;
    needsStart = false;
    if (opening) opening.forEach(emit);
    else emit({ type: 'start', messageId: answerId, messageMetadata: { genkit: { v: 1, finished: false } } });
  }

  /** Emits a chunk that is no part of the message. */
  function signal(chunk: UIMessageChunk): void {
    if (needsStart) emit({ type: 'start' });
    needsStart = false;
    emit(chunk);
  }

  function finish({ message, finishReason = 'stop', snapshotId }: AgentResult, extra?: AnswerMetadata): void {
    // When the model said nothing, the session's last message is the user's.
    const added = steps.addMessage((message?.role === 'model' && message.content) || []);
    const genkit = { v: 1, finished: true, snapshotId, open: added, restarting: [], ...extra };
    steps.finish(genkit.open);
    emit({
      type: 'finish',
      finishReason: added.length ? 'tool-calls' : (FINISH_REASONS[finishReason] ?? 'other'),
      messageMetadata: { genkit },
    });
  }

  /** Ends with an error, or without a text as an abort. With `canRestart`, its restarts stay as they are, to be sent again. */
  function cancel(errorText?: string, canRestart = false): void {
    if (isShown && !canRestart) steps.cancel(errorText);
    if (isShown && opening) emit({ type: 'message-metadata', messageMetadata: { genkit: { restarting: [] } } });
    signal(errorText ? { type: 'error', errorText } : { type: 'abort' });
    emit({ type: 'finish', finishReason: errorText ? 'error' : undefined });
  }

  return { steps, signal, finish, cancel };
}
