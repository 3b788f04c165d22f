import { withStamp } from '../../../formats/stamp';
import type { Message, ModelChunk, Resume } from '../../../genkit/protocol';
import { Step } from './step';

/** The chat's messages while a turn runs. At any moment they are a valid history. */
export class Draft {
  settled: Message[];
  step: Step | undefined;
  /** The plugin whose model writes the step. Unset for a resumed one, which has that noted already. */
  provider: string | undefined;
  /** The tokens of the step's prompt and message, where compaction needs them. */
  tokens: number | undefined;

  /** With a `resume`, the last message of `history` is the one whose calls it answers. */
  constructor(history: Message[], resume: Resume | undefined) {
    const resumed = resume && history.at(-1);
    this.settled = resumed ? history.slice(0, -1) : [...history];
    if (!resumed) {
      return;
    }
    this.step = Step.resuming(resumed);
    for (const response of resume.respond ?? []) {
      this.step.addResponse(response);
    }
  }

  messages(): Message[] {
    return [...this.settled, ...this.stepMessages()];
  }

  currentStep(): Step {
    this.step ??= new Step();
    return this.step;
  }

  /** Each message has a number of its own on the wire, so that a client's steps are the stored ones. */
  get index(): number {
    return this.settled.length;
  }

  /** Ends the step. Gives the chunks that bring a client to where the draft is. */
  endStep(): ModelChunk[] {
    const { step, index } = this;
    if (!step) {
      return [];
    }
    const chunks: ModelChunk[] = [
      { role: 'model', index, content: step.unfinishedRequests() },
      { role: 'tool', index: index + 1, content: step.takeUnsent('all') },
    ];
    this.settle(this.stepMessages());
    return chunks.filter(({ content }) => content?.length);
  }

  settle(messages: Message[]): void {
    this.settled.push(...messages);
    this.step = undefined;
  }

  takeBackLastMessage(): void {
    this.settled.pop();
  }

  withProvider(message: Message): Message {
    const { provider, tokens } = this;
    return (provider ?? tokens) && message.role === 'model' ? withStamp(message, { provider, tokens }) : message;
  }

  private stepMessages(): Message[] {
    return this.step?.messages().map((message) => this.withProvider(message)) ?? [];
  }
}
