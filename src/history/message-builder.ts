import type { UIMessage, UIMessageChunk } from 'ai';
import { toPartKey } from '../formats/written';
import { mergeDeeply } from '../util/json';
import type { UIPart } from './ui-parts';

type Fields = Record<string, unknown>;
type ToolChunk = Extract<UIMessageChunk, { toolCallId: string }>;

/** Does for a restore what the SDK does for a live turn. Importing the SDK's own would cost CommonJS users `ai` 7. */
export class MessageBuilder {
  private readonly parts: Fields[] = [];
  private readonly toolParts = new Map<string, Fields>();
  private readonly dataParts = new Map<string | undefined, Fields>();
  private block: Fields = {};
  private metadata: unknown;

  add(chunk: UIMessageChunk): void {
    if ('toolCallId' in chunk) {
      this.updateTool(chunk.toolCallId, { ...fieldsSetBy(chunk) });
      return;
    }
    switch (chunk.type) {
      case 'start':
      case 'message-metadata':
      case 'finish':
        this.addMetadata(chunk.messageMetadata);
        break;
      case 'start-step':
        this.parts.push({ type: 'step-start' });
        break;
      case 'finish-step':
        break;
      case 'text-start':
      case 'reasoning-start':
        this.block = { type: chunk.type === 'text-start' ? 'text' : 'reasoning', text: '', state: 'done' };
        this.parts.push(this.block);
        break;
      case 'text-delta':
      case 'reasoning-delta':
        this.block.text += chunk.delta;
        break;
      case 'text-end':
      case 'reasoning-end':
        if (chunk.providerMetadata) {
          this.block.providerMetadata = chunk.providerMetadata;
        }
        break;
      default:
        this.addPart(chunk);
    }
  }

  addMetadata(metadata: unknown): void {
    this.metadata = mergeDeeply(this.metadata, metadata);
  }

  showRunning(toolCallId: string): void {
    if (!hasOutcome(this.toolParts.get(toolCallId))) {
      this.updateTool(toolCallId, { state: 'input-available', providerExecuted: true, approval: undefined });
    }
  }

  build(id: string): UIMessage {
    // The outcome tells how an approval was answered.
    for (const part of this.toolParts.values()) {
      if (part.approval && hasOutcome(part)) {
        part.approval = { ...part.approval, approved: part.state !== 'output-denied' };
      }
    }
    // The translator's chunks carry the fields of the parts that they stand for.
    return { id, role: 'assistant', metadata: this.metadata, parts: this.parts as UIPart[] };
  }

  /** A data part takes the place of an earlier one with its type and id. */
  private addPart(chunk: UIMessageChunk): void {
    const key = toPartKey(chunk);
    const known = key && this.dataParts.get(key);
    const part = Object.assign(known || {}, chunk);
    if (!known) {
      this.dataParts.set(key, part);
      this.parts.push(part);
    }
  }

  private updateTool(toolCallId: string, fields: Fields): void {
    const known = this.toolParts.get(toolCallId);
    const part = Object.assign(known ?? { toolCallId }, fields);
    if (!known) {
      this.toolParts.set(toolCallId, part);
      this.parts.push(part);
    }
  }
}

function hasOutcome(part: Fields | undefined): boolean {
  return String(part?.state).startsWith('output-');
}

function fieldsSetBy(chunk: ToolChunk): Fields {
  switch (chunk.type) {
    case 'tool-input-start':
    case 'tool-input-available': {
      const { toolName, providerExecuted, providerMetadata } = chunk;
      const input = 'input' in chunk && { input: chunk.input };
      const metadata = providerMetadata && { callProviderMetadata: providerMetadata };
      return { type: `tool-${toolName}`, state: 'input-available', providerExecuted, ...input, ...metadata };
    }
    case 'tool-input-delta':
      // A stored input is whole, so this is the one delta of an approval request.
      return { input: JSON.parse(chunk.inputTextDelta) };
    case 'tool-approval-request':
      return { state: 'approval-requested', approval: { id: chunk.approvalId } };
    case 'tool-output-available': {
      const { output, providerMetadata } = chunk;
      return {
        state: 'output-available',
        output,
        ...(providerMetadata && { resultProviderMetadata: providerMetadata }),
      };
    }
    case 'tool-output-denied':
      return { state: 'output-denied' };
    default:
      return { state: 'output-error', errorText: chunk.errorText, resultProviderMetadata: chunk.providerMetadata };
  }
}
