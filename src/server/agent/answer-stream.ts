import { readStamp, withStamp } from '../../formats/stamp';
import { isResponse } from '../../genkit/parts';
import type { Message, ModelChunk, Part, ResponsePart } from '../../genkit/protocol';
import type { HookContext } from '../genkit-route/complete-tool-calls';
import { withoutResumed } from '../stored-answer';
import type { AgentRun } from './run';
import type { Step } from './step';
import { DISCARD } from './turn-stream';

/** Keeps a `generate`'s stream and the draft alike: what it lets through to the one, it adds to the other. */
export class AnswerStream {
  private isOver = false;

  /** `send` goes through the agent, and so through its `clientTransform`. */
  constructor(
    private readonly run: AgentRun,
    private readonly send: HookContext['onChunk'],
  ) {}

  /** Takes a chunk that has passed the app's middleware. */
  readonly take = (chunk: ModelChunk): void => {
    const { draft, signal } = this.run;
    if (signal.aborted || this.isOver) {
      return;
    }
    const { role = 'model' } = chunk;
    const content = this.run.withFilesStored(chunk.content ?? []);
    // Changed in place, since Genkit copies all earlier chunks for each new one.
    chunk.content = content;
    if (role === 'model') {
      chunk.index = draft.index;
      const step = draft.currentStep();
      for (const part of content) {
        step.add(part);
      }
      this.emit(chunk);
    } else if (role === 'user') {
      // Middleware hands the model a file this way. The model remembers it, and the screen does not show it.
      this.endStep();
      draft.settle([{ role, content }]);
    } else if (!content.some((part) => isResponse(part) && !part.metadata?.partial)) {
      this.emit(chunk);
    } else if (!draft.step?.hasInterrupts) {
      this.endStep();
    }
  };

  /** Streams what the provider did not, and gives the step with the message as it is stored. */
  completeStep(final: Message, { onChunk }: HookContext = { onChunk: this.take }): Step {
    const step = this.run.draft.currentStep();
    const missing = step.missingFrom(final.content);
    if (missing.length > 0) {
      onChunk?.({ content: missing });
    }
    step.complete(final);
    return step;
  }

  /** Brings the screen to where the draft is when a `generate` begins. */
  begin(): void {
    const { draft } = this.run;
    const { step } = draft;
    this.run.isGenerating = true;
    this.replayAfterTakeover();
    if (!step?.isWhole) {
      this.endStep();
    } else if (step.isResumed && !draft.isStepShown) {
      this.replay({ role: 'model', index: draft.index, content: step.parts, metadata: step.metadata });
      for (const result of step.knownResponses()) {
        this.sendEarly(step, result);
      }
    } else {
      this.sendResults();
    }
  }

  /** Shows the results that the step has. */
  private sendResults(): void {
    this.emitResponses(this.run.draft.step?.takeUnsent('known') ?? []);
  }

  /** A tool that keeps its `sendChunk` may call it after its step has ended. */
  preview(step: Step, part: ResponsePart): void {
    if (this.run.draft.step === step) {
      this.emitResponses([{ ...part, metadata: { ...part.metadata, partial: true } }]);
    }
  }

  /** A whole response would end the step on the screen, so one that comes ahead of its siblings' travels as a preview. */
  sendEarly(step: Step, result: ResponsePart): void {
    if (step.awaitsResults) {
      this.preview(step, withStamp(result, { isFinal: true }));
    }
  }

  /** Takes back what the model's message has streamed. */
  discardStep(): void {
    const { draft, signal } = this.run;
    if (!signal.aborted && draft.step?.parts.length) {
      const takenBack = draft.discardStep();
      this.tellOfDiscard();
      for (const written of takenBack) {
        this.run.stream.addEvent({ written });
      }
    }
  }

  tellOfDiscard(): void {
    this.emit({ role: 'model', index: this.run.draft.index, content: [], custom: DISCARD });
  }

  endStep(): void {
    for (const chunk of this.run.draft.endStep()) {
      this.emit(chunk);
    }
  }

  /** Stores the step as a message that waits for answers. */
  endInterruptedStep(step: Step): void {
    const { draft } = this.run;
    if (draft.isStepShown) {
      // The screen has these cards from the turn before, and no later chunk would bring their results.
      this.sendResults();
    }
    draft.settle([draft.withProvider(step.interrupted())]);
  }

  /** Resolves once the agent has all the chunks. */
  async end(): Promise<void> {
    this.endStep();
    this.isOver = true;
    await this.run.stream.sending;
    this.run.isGenerating = false;
  }

  /** The turn's stream is a new one, so it begins with all that the turn had stored. */
  private replayAfterTakeover(): void {
    for (const message of this.run.draft.takeUnshown()) {
      this.replay(message);
    }
  }

  private replay(message: Message & { index: number }): void {
    const { role, index, content } = message;
    const { written } = readStamp(message);
    if (written) {
      this.run.stream.addEvent({ placed: { role, written } });
    }
    this.emit({ role, index, content: toShownParts(content) });
  }

  private emitResponses(content: ResponsePart[]): void {
    if (content.length > 0) {
      this.emit({ role: 'tool', index: this.run.draft.index + 1, content });
    }
  }

  private emit(chunk: ModelChunk): void {
    if (!this.isOver) {
      this.run.stream.inOrder(() => this.send?.(chunk));
    }
  }
}

function toShownParts(parts: Part[]): Part[] {
  return parts.filter((part) => !readStamp(part).isUnshown).map(withoutResumed);
}
