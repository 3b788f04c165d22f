import type { FinishReason, UIMessageChunk } from 'ai';
import type { AgentResult } from '../protocol';
import type { AnswerMetadata } from './answer-metadata';
import { Steps, type StepsOptions } from './steps';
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
export class Translator {
  readonly steps: Steps;
  readonly #emit: Emit;
  readonly #isContinuation: boolean;
  /** Held back until there is content, since a `start` with an id puts a bubble on the screen. */
  #opening: UIMessageChunk[] | undefined;
  #needsStart: boolean;

  constructor(emit: Emit, options: TranslatorOptions) {
    const { messageId, opening, isReplay } = options;
    this.#emit = emit;
    this.#isContinuation = !!opening;
    this.#opening = opening ?? [{ type: 'start', messageId, messageMetadata: { genkit: { v: 1, finished: false } } }];
    this.#needsStart = !isReplay;
    this.steps = new Steps((chunk) => {
      if (this.#opening) this.open();
      emit(chunk);
    }, options);
  }

  /** Puts the message on the screen. */
  open(): void {
    this.#opening?.forEach(this.#emit);
    this.#opening = undefined;
    this.#needsStart = false;
  }

  addTransient(type: 'data-custom' | 'data-artifact', data: unknown): void {
    this.#emitOutsideMessage({ type, data, transient: true });
  }

  finish({ message, finishReason, snapshotId }: AgentResult, extra?: AnswerMetadata): void {
    // When the model said nothing, the session's last message is the user's.
    this.steps.completeMessage(message?.role === 'model' ? (message.content ?? []) : []);
    this.steps.finish();
    const open = this.steps.interruptedCalls;
    const genkit: AnswerMetadata = {
      v: 1,
      finished: true,
      ...(snapshotId && { snapshotId }),
      open,
      restarting: [],
      ...extra,
    };
    this.#emit({
      type: 'finish',
      finishReason: open.length ? 'tool-calls' : (FINISH_REASONS[finishReason ?? 'stop'] ?? 'other'),
      messageMetadata: { genkit },
    });
  }

  fail(errorText: string, mayHaveRun: boolean): void {
    this.#cutShort(errorText, mayHaveRun);
    this.#emitOutsideMessage({ type: 'error', errorText });
    this.#emit({ type: 'finish', finishReason: 'error' });
  }

  abort(): void {
    if (!this.#opening) this.steps.openOwedStep();
    this.#cutShort('The turn was stopped.', true);
    this.#emitOutsideMessage({ type: 'abort' });
    this.#emit({ type: 'finish' });
  }

  #cutShort(errorText: string, mayHaveRun: boolean): void {
    if (this.#opening) return;
    this.steps.cutShort(errorText, mayHaveRun);
    if (this.#isContinuation) this.#emit({ type: 'message-metadata', messageMetadata: { genkit: { restarting: [] } } });
  }

  #emitOutsideMessage(chunk: UIMessageChunk): void {
    if (this.#needsStart) this.#emit({ type: 'start' });
    this.#needsStart = false;
    this.#emit(chunk);
  }
}
