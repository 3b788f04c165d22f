import type { Written } from '../formats/written';
import type { Emit } from './chunks';

/** The chunks that add a part to a message, beside those of tool calls. */
const ADDS_PART = /^(start-step|text-start|reasoning-start|file|source-|data-)/;

/** Counts the parts of a step as they go out, and puts what was written to it back among them. */
export class WrittenParts {
  count = 0;
  private due: Written[] = [];
  private readonly cardIds = new Set<string>();

  constructor(private readonly out: Emit) {}

  readonly emit: Emit = (chunk) => {
    if (chunk.type === 'start-step' && this.count > 0) {
      this.beginStep();
    }
    this.out(chunk);
    const isNewCard = chunk.type === 'tool-input-start' && !this.cardIds.has(chunk.toolCallId);
    if (isNewCard) {
      this.cardIds.add(chunk.toolCallId);
    }
    if (isNewCard || (!('delta' in chunk) && ADDS_PART.test(chunk.type))) {
      this.showUpTo(++this.count);
    }
  };

  beginStep(): void {
    this.showAll();
    this.count = 0;
  }

  add(written: Written[]): void {
    this.due = [...this.due, ...written];
    this.showUpTo(this.count);
  }

  showAll(): void {
    this.showUpTo(Infinity);
  }

  private showUpTo(count: number): void {
    const end = this.due.findIndex(({ at = Infinity }) => at > count);
    for (const { chunk } of this.due.splice(0, end < 0 ? Infinity : end)) {
      this.out(chunk);
    }
  }
}
