import type { FinishReason, UIMessageChunk } from 'ai';
import type { AnswerMetadata, AnswerReport } from '../formats/answer-metadata';
import type { AgentResult, Message, Metadata } from '../genkit/protocol';
import type { Emit } from './chunks';
import { Steps, type StepsOptions } from './steps';

export interface TranslatorOptions extends StepsOptions {
  /** For a turn that continues a message: its `start`, then any parts that the SDK has to be given again. */
  firstChunks?: UIMessageChunk[];
  /** The stream answers `reconnectToStream`, where any `start` wipes the message on the screen. */
  isReplay?: boolean;
}

type KnownReason = NonNullable<AnswerReport['finishReason']>;

const FINISH_REASONS: Record<string, KnownReason> = {
  stop: 'stop',
  length: 'length',
  blocked: 'content-filter',
  interrupted: 'tool-calls',
};

/** Genkit's finish reason in the SDK's words. */
export function toFinishReason(genkitReason: string): KnownReason {
  return FINISH_REASONS[genkitReason] ?? 'other';
}

/** Translates one answer into UI chunks: `start`, its steps, `finish`. */
export class Translator {
  readonly steps: Steps;
  /** A `start` with an id puts a bubble on the screen, so that one waits for content. */
  private state: 'unstarted' | 'started' | 'shown';
  private metadataForBubble: AnswerMetadata = {};

  constructor(
    private readonly emit: Emit,
    private readonly options: TranslatorOptions,
  ) {
    this.state = options.isReplay ? 'started' : 'unstarted';
    this.steps = new Steps((chunk) => {
      this.show();
      emit(chunk);
    }, options);
    // A continued message is on the screen anyway.
    if (options.firstChunks && !options.isReplay) {
      this.show();
    }
  }

  get isShown(): boolean {
    return this.state === 'shown';
  }

  show(): void {
    if (this.isShown) {
      return;
    }
    this.state = 'shown';
    const { answerId: messageId, firstChunks } = this.options;
    const start = { type: 'start', messageId, messageMetadata: { genkit: { v: 1, finished: false } } } as const;
    for (const chunk of firstChunks ?? [start]) {
      this.emit(chunk);
    }
    if (Object.keys(this.metadataForBubble).length > 0) {
      this.addMetadata(this.metadataForBubble);
    }
  }

  /** Adds to `metadata.genkit`: now, or once the answer has a bubble. */
  addMetadata(genkit: AnswerMetadata): void {
    if (this.isShown) {
      this.emit({ type: 'message-metadata', messageMetadata: { genkit } });
    } else {
      this.metadataForBubble = { ...this.metadataForBubble, ...genkit };
    }
  }

  /** Emits a chunk that is no part of the message. */
  emitBeside(chunk: UIMessageChunk): void {
    if (this.state === 'unstarted') {
      this.state = 'started';
      this.emit({ type: 'start' });
    }
    this.emit(chunk);
  }

  /** Ends an answer that the agent has finished. */
  finish({ message, finishReason = 'stop', snapshotId }: AgentResult, extra?: AnswerMetadata): void {
    // When the model said nothing, the session's last message is the user's.
    const reply = message?.role === 'model' ? message : undefined;
    const open = this.steps.completeMessage(reply?.content ?? []);
    const genkit = { v: 1, finished: true, snapshotId, open, restarting: [], ...extra };
    this.steps.finish(genkit.open);
    this.emit({
      type: 'finish',
      finishReason: open.length > 0 ? 'tool-calls' : toFinishReason(finishReason),
      messageMetadata: { ...readAppMetadata(reply), genkit },
    });
  }

  /** Ends an answer that was stopped or failed, and that the chat server has stored as far as it came. */
  finishEarly(genkit: AnswerMetadata): void {
    if (this.options.firstChunks) {
      this.show();
    }
    if (this.isShown) {
      this.steps.finish([]);
      this.addMetadata({ finished: true, ...genkit });
    }
    this.emitBeside(genkit.error ? { type: 'error', errorText: genkit.error } : { type: 'abort' });
    this.emit({ type: 'finish', finishReason: genkit.error ? 'error' : undefined });
  }

  /** With `keepsRestarts`, the answered calls stay as they are, to be sent again. */
  fail(errorText: string, { keepsRestarts = false } = {}): void {
    if (this.isShown && !keepsRestarts) {
      this.steps.fail(errorText);
    }
    this.end({ type: 'error', errorText }, 'error');
  }

  abort(): void {
    if (this.isShown) {
      this.steps.abort();
    }
    this.end({ type: 'abort' }, undefined);
  }

  private end(last: UIMessageChunk, finishReason: FinishReason | undefined): void {
    if (this.options.firstChunks) {
      this.addMetadata({ restarting: [] });
    }
    this.emitBeside(last);
    this.emit({ type: 'finish', finishReason });
  }
}

/** A model message's metadata, without the two keys that are ours. */
export function readAppMetadata(message: Message | undefined): Metadata {
  const { genkit: _, genkitChat: __, ...metadata } = message?.metadata ?? {};
  return metadata;
}
