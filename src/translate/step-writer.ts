import { withoutStamp } from '../formats/stamp';
import { type BlockKind, signatureOf } from '../genkit/parts';
import type { Metadata, Part } from '../genkit/protocol';
import { type Emit, type Source, sinceAi7, toNamedAttachment, withProviderMetadata } from './chunks';

/**
 * `awaited`: no step has opened since the request began. The SDK's auto-resend looks at the last step, so even an empty
 * reply needs one, or the answers in the step before it would be sent for ever.
 */
export type StepState = 'awaited' | 'open' | 'closed';

/** Writes steps, and the text and reasoning blocks in them. A step opens with its first visible part. */
export class StepWriter {
  /** One block is open at a time, so they keep their order. */
  private block: { kind: BlockKind; id: string } | undefined;
  private blockCount = 0;
  /** Signatures come on empty parts, before their block (Anthropic) or after it (Gemini). */
  private blockMetadata: Partial<Record<BlockKind, Metadata>> = {};
  private readonly sources = new Map<string, Source>();

  constructor(
    private readonly emit: Emit,
    private state: StepState,
  ) {}

  addText(kind: BlockKind, part: Part): void {
    const delta = part[kind];
    const metadata = withoutStamp(part.metadata);
    const signature = kind === 'reasoning' ? signatureOf(part) : undefined;
    if (signature === '' && !delta) {
      this.endBlock();
    }
    if (metadata) {
      this.blockMetadata[kind] = { ...this.blockMetadata[kind], ...metadata };
    }
    if (delta) {
      const { id } = this.block?.kind === kind ? this.block : this.startBlock(kind);
      this.emit({ type: kind === 'text' ? 'text-delta' : 'reasoning-delta', id, delta });
    }
    if (signature && this.block?.kind === kind) {
      this.endBlock();
    }
  }

  addAttachment(part: Part): void {
    this.beginPart();
    this.emit({ ...toNamedAttachment(part), ...(part.media && withProviderMetadata(withoutStamp(part.metadata))) });
  }

  /** Citations wait until the model's message is over, so that they do not split its text. */
  addSources(sources: Source[]): void {
    for (const source of sources) {
      this.sources.set(source.sourceId, source);
    }
  }

  /** Makes room for a part that is no block. */
  beginPart(): void {
    this.openStep();
    this.endBlock();
  }

  endBlock(): void {
    if (!this.block) {
      return;
    }
    const { kind, id } = this.block;
    this.emit({ type: `${kind}-end`, id, ...withProviderMetadata(this.blockMetadata[kind]) });
    this.blockMetadata[kind] = undefined;
    this.block = undefined;
  }

  endMessage(): void {
    this.endBlock();
    for (const source of this.sources.values()) {
      this.openStep();
      this.emit(source);
    }
    this.sources.clear();
  }

  endStep(): void {
    this.endMessage();
    this.blockMetadata = {};
    if (this.state !== 'open') {
      return;
    }
    this.state = 'closed';
    this.emit({ type: 'finish-step' });
  }

  /** Takes the step's parts off the screen. Without a step of its own it would take those of the step before. */
  resetStep(): void {
    this.endBlock();
    this.blockMetadata = {};
    this.sources.clear();
    if (this.state === 'open') {
      this.emit(sinceAi7({ type: 'reset-step' }));
    }
  }

  awaitStep(): void {
    this.endStep();
    this.state = 'awaited';
  }

  /** The last step has open calls again, so the SDK will not send by itself, and needs no step after it. */
  keepLastStep(): void {
    if (this.state === 'awaited') {
      this.state = 'closed';
    }
  }

  openAwaitedStep(): void {
    if (this.state === 'awaited') {
      this.openStep();
    }
  }

  private startBlock(kind: BlockKind): { id: string } {
    this.beginPart();
    this.block = { kind, id: String(this.blockCount++) };
    this.emit({ type: `${kind}-start`, id: this.block.id, ...withProviderMetadata(this.blockMetadata[kind]) });
    return this.block;
  }

  private openStep(): void {
    if (this.state === 'open') {
      return;
    }
    this.state = 'open';
    this.emit({ type: 'start-step' });
  }
}
