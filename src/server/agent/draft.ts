import type { UIMessageChunk } from 'ai';
import { withStamp, withWritten } from '../../formats/stamp';
import { toPartKey, type Written } from '../../formats/written';
import { isOpenInterrupt } from '../../genkit/parts';
import type { Message, ModelChunk } from '../../genkit/protocol';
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
  private readonly unshown: (Message & { index: number })[];
  /** What has been written to the step, or ahead of it. */
  private written: Written[] = [];
  /** The places in `written` of the parts that have an id. */
  private readonly placesByKey = new Map<string | undefined, number>();

  /** With a `resume`, the job's last message is the one whose calls it answers. */
  constructor({ state: { messages: history = [] }, input, mayHaveRun = [], takenOver }: Job) {
    const { resume } = input;
    const resumed = resume && history.at(-1);
    this.settled = resumed ? history.slice(0, -1) : [...history];
    this.step = resumed && Step.resuming(resumed, resume, mayHaveRun);
    this.shownCount = takenOver?.start ?? history.length;
    const chunks = this.settled
      .slice(this.shownCount)
      .map((message, index) => ({ ...message, index: this.shownCount + index }));
    this.unshown = chunks.filter(({ role }) => role === 'model' || role === 'tool');
  }

  /** What an earlier instance had stored of this turn. It is given only once. */
  takeUnshown(): (Message & { index: number })[] {
    return this.unshown.splice(0);
  }

  /** Whether the step's cards are on the screen from an earlier turn. */
  get isStepShown(): boolean {
    return Boolean(this.step?.isResumed) && this.index < this.shownCount;
  }

  messages(): Message[] {
    const step = this.stepMessages();
    if (step.length > 0 || this.written.length === 0) {
      return [...this.settled, ...this.withWritten(step)];
    }
    // Nothing may follow open calls, and an earlier turn's messages are shown before this turn's stream.
    const last = this.settled.at(-1);
    const isOwn = last?.role !== 'user' && this.settled.length > this.shownCount;
    return last && (isOwn || last.content.some(isOpenInterrupt))
      ? this.settled.with(
          -1,
          withWritten(
            last,
            this.written.map(({ chunk }) => ({ chunk })),
          ),
        )
      : [...this.settled, ...this.withWritten([{ role: 'model', content: [] }])];
  }

  /** The write of this step that a chunk would take the place of. */
  findReplaced(chunk: UIMessageChunk): Written | undefined {
    return this.written[this.placesByKey.get(toPartKey(chunk)) ?? -1];
  }

  write(chunk: UIMessageChunk): void {
    const key = toPartKey(chunk);
    const place = this.placesByKey.get(key) ?? this.written.length;
    this.written[place] = { chunk, at: this.written[place]?.at ?? this.step?.findPlaceFor(chunk) ?? 0 };
    if (key !== undefined) {
      this.placesByKey.set(key, place);
    }
  }

  /** Takes back the model's message, and keeps what was written. Gives those writes that the screen takes back with it. */
  discardStep(): UIMessageChunk[] {
    this.step = undefined;
    this.written = this.written.map(({ chunk, at }) => ({ chunk, at: at && 1 }));
    return this.written.flatMap(({ chunk, at }) => (at ? chunk : []));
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
    const isStep = messages[0]?.role === 'model';
    this.settled.push(...(isStep ? this.withWritten(messages) : messages));
    if (isStep) {
      this.written = [];
      this.placesByKey.clear();
    }
    this.step = undefined;
  }

  takeBackLastMessage(): void {
    this.settled.pop();
  }

  withProvider(message: Message): Message {
    const { provider, tokens } = this;
    return (provider ?? tokens) && message.role === 'model' ? withStamp(message, { provider, tokens }) : message;
  }

  /** A resumed step's model message is shown before this turn's stream, which brings the writes. So they go on its results. */
  private withWritten(step: Message[]): Message[] {
    const holder = this.step?.isResumed ? step.at(-1) : step[0];
    return step.map((message) => (message === holder ? withWritten(message, this.written) : message));
  }

  private stepMessages(): Message[] {
    return this.step?.messages().map((message) => this.withProvider(message)) ?? [];
  }
}
