import { isRequest } from '../../../genkit/parts';
import type { AgentChunk, Message } from '../../../genkit/protocol';
import { GrowingContent } from './growing-content';

/** The last model message as the client got it. Built from the chunks, it cannot hold what `clientTransform` hid. */
export class SentMessage {
  private content = new GrowingContent();
  private index: number | undefined;

  add({ modelChunk, genkitChat }: AgentChunk): void {
    const { role = 'model', index, content = [] } = modelChunk ?? {};
    const beginsAnother = modelChunk && role === 'model' && index !== this.index;
    const hasResults = content.some(({ toolResponse, metadata }) => toolResponse && !metadata?.partial);
    if (beginsAnother || hasResults || genkitChat) {
      this.content = new GrowingContent();
    }
    if (beginsAnother) {
      this.index = index;
    }
    // The agent announces interrupts in a tool chunk.
    for (const part of role === 'model' ? content : content.filter(isRequest)) {
      this.content.add(part);
    }
  }

  message(): Message {
    return { role: 'model', content: this.content.parts };
  }
}
