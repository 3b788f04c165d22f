import type { ReasoningUIPart, TextUIPart, UIMessage, UIMessageChunk } from 'ai';
import type { Card } from './stamp';
import type { UIPart } from './ui-parts';

/** Does for a restore what the SDK does for a live turn. Importing the SDK's own would cost CommonJS users `ai` 7. */
export class MessageBuilder {
  readonly message: UIMessage;
  readonly #calls = new Map<string, Record<string, unknown>>();
  #block: TextUIPart | ReasoningUIPart | undefined;

  constructor(id: string) {
    this.message = { id, role: 'assistant', parts: [] };
  }

  readonly apply = (chunk: UIMessageChunk): void => {
    const { parts } = this.message;
    switch (chunk.type) {
      case 'start-step':
        parts.push({ type: 'step-start' });
        break;
      case 'text-start':
        this.#block = { type: 'text', text: '', state: 'done' };
        parts.push(this.#block);
        break;
      case 'reasoning-start':
        this.#block = { type: 'reasoning', id: chunk.id, text: '', state: 'done' };
        parts.push(this.#block);
        break;
      case 'text-delta':
      case 'reasoning-delta':
        if (this.#block) this.#block.text += chunk.delta;
        break;
      case 'text-end':
      case 'reasoning-end':
        if (this.#block && chunk.providerMetadata) this.#block.providerMetadata = chunk.providerMetadata;
        break;
      case 'file':
      case 'source-url':
      case 'source-document':
      case 'data-genkit':
        parts.push(chunk);
        break;
      case 'finish':
        this.message.metadata = chunk.messageMetadata;
        break;
      default:
        if ('toolCallId' in chunk) this.#applyToCall(chunk);
    }
  };

  showCard(toolCallId: string, card: Card): void {
    const part = this.#calls.get(toolCallId) ?? {};
    for (const field of ['output', 'resultProviderMetadata']) delete part[field];
    if (!card.state?.startsWith('output-')) delete part.approval;
    Object.assign(part, card);
  }

  #applyToCall(chunk: Extract<UIMessageChunk, { toolCallId: string }>): void {
    const { toolCallId } = chunk;
    if (chunk.type === 'tool-input-available' && !this.#calls.has(toolCallId)) {
      const created = {
        type: `tool-${chunk.toolName}`,
        toolCallId,
        state: 'input-available',
        input: chunk.input,
      } satisfies UIPart;
      this.message.parts.push(created);
      this.#calls.set(toolCallId, created);
    }
    const part = this.#calls.get(toolCallId) ?? {};
    const providerMetadata = 'providerMetadata' in chunk && chunk.providerMetadata;
    if ('toolName' in chunk) {
      part.providerExecuted = chunk.providerExecuted;
      if (providerMetadata) part.callProviderMetadata = providerMetadata;
    } else if (chunk.type === 'tool-approval-request') {
      Object.assign(part, { state: 'approval-requested', approval: { id: chunk.approvalId } });
    } else if (chunk.type === 'tool-output-available' || chunk.type === 'tool-output-error') {
      Object.assign(
        part,
        'output' in chunk
          ? { state: 'output-available', output: chunk.output }
          : { state: 'output-error', errorText: chunk.errorText },
        providerMetadata && { resultProviderMetadata: providerMetadata },
        part.approval ? { approval: { ...part.approval, approved: true } } : {},
      );
    }
  }
}
