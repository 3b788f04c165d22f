import type { UIMessage, UIMessageChunk } from 'ai';
import type { Card } from './stamp';
import type { UIPart } from './ui-parts';

type Fields = Record<string, unknown>;

/** Does for a restore what the SDK does for a live turn. Importing the SDK's own would cost CommonJS users `ai` 7. */
export function buildMessage(id: string, chunks: UIMessageChunk[], cards: Map<unknown, Card | undefined>): UIMessage {
  const parts: Fields[] = [];
  const calls = new Map<unknown, Fields>();
  let block: Fields = {};
  let metadata: unknown;

  for (const chunk of chunks as ({ type: string } & Fields)[]) {
    const { type, toolName, providerMetadata, ...fields } = chunk;
    const { toolCallId } = fields;
    const [kind, phase] = type.split('-');
    if (toolCallId) {
      const part = calls.get(toolCallId) ?? { type: `tool-${toolName}` };
      if (!calls.has(toolCallId)) parts.push(part);
      calls.set(toolCallId, part);
      if (providerMetadata) part[toolName ? 'callProviderMetadata' : 'resultProviderMetadata'] = providerMetadata;
      if (phase === 'approval')
        Object.assign(part, { state: 'approval-requested', approval: { id: fields.approvalId } });
      else if (type !== 'tool-input-delta') Object.assign(part, fields, { state: type.slice('tool-'.length) });
    } else if (phase === 'start') {
      block = { type: kind, text: '', state: 'done' };
      parts.push(block);
    } else if (phase === 'delta') block.text += `${fields.delta}`;
    else if (phase === 'end') Object.assign(block, providerMetadata && { providerMetadata });
    else if (type === 'start-step') parts.push({ type: 'step-start' });
    else if (kind === 'start' || kind === 'finish') metadata = fields.messageMetadata;
    else parts.push(chunk);
  }

  for (const [toolCallId, part] of calls) {
    const card = cards.get(toolCallId);
    if (card) Object.assign(part, { output: undefined, resultProviderMetadata: undefined }, card);
    // The outcome tells how the approval was answered.
    if (part.approval && `${part.state}`.startsWith('output')) {
      part.approval = { ...part.approval, approved: part.state !== 'output-denied' };
    }
  }
  // The translator's chunks carry the fields of the parts that they stand for.
  return { id, role: 'assistant', metadata, parts: parts as UIPart[] };
}
