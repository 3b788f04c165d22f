import { withStamp } from '../../../formats/stamp';
import type { Message, ModelChunk } from '../../../genkit/protocol';
import type { Job } from './job';
import { Step } from './step';

/** The chat's messages while a turn runs. At any moment they are a valid history. */
export class Draft {
  settled: Message[];
  step: Step | undefined;
  /** The plugin whose model writes the step. Unset for a resumed one, which has that noted already. */
  provider: string | undefined;
  /** The tokens of the step's prompt and message, where compaction needs them. */
  tokens: number | undefined;

  /** How many messages a client has before its stream begins. */
  private readonly shownCount: number;
  private readonly unshown: ModelChunk[];

  /** With a `resume`, the job's last message is the one whose calls it answers. */
  constructor({ state: { messages: history = [] }, input, mayHaveRun = [], takenOver }: Job) {
    const { resume } = input ?? {};
    const resumed = resume && history.at(-1);
    this.settled = resumed ? history.slice(0, -1) : [...history];
    this.step = resumed && Step.resuming(resumed, resume, mayHaveRun);
    this.shownCount = takenOver?.start ?? history.length;
    const chunks = this.settled
      .slice(this.shownCount)
      .map(({ role, content }, index) => ({ role, content, index: this.shownCount + index }));
    this.unshown = chunks.filter(({ role }) => role === 'model' || role === 'tool');
  }

  /** What an earlier instance had stored of this turn, as chunks. It is given only once. */
  takeUnshown(): ModelChunk[] {
    return this.unshown.splice(0);
  }

  /** Whether the step's cards are on the screen from an earlier turn. */
  get isStepShown(): boolean {
    return Boolean(this.step?.isResumed) && this.index < this.shownCount;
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
