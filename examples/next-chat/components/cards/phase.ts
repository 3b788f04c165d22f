import type { ToolUIPart } from 'ai';
import { getInterrupt } from 'genkit-chat-transport/client';
import type { ChatMessage } from '@/server/tools';
import { type ChatHelpers, isBusy } from '../transport';

/** Only `denied`, `skipped` and `not-run` say that a tool did not run, and each is the server's word. */
export type Phase =
  'running' | 'waiting' | 'unconfirmed' | 'done' | 'failed' | 'unknown' | 'denied' | 'skipped' | 'not-run';

export function phaseOf(part: ToolUIPart, message: ChatMessage, chat: ChatHelpers): Phase {
  if (part.state === 'output-error') {
    const outcome = part.resultProviderMetadata?.genkit?.outcome;
    return outcome === 'unknown' || outcome === 'not-run' ? outcome : 'failed';
  }
  if (part.state === 'output-denied') {
    return 'denied';
  }
  if (!getInterrupt(part)) {
    return part.state === 'output-available' && !part.preliminary ? 'done' : 'running';
  }

  const later = chat.messages.slice(chat.messages.findIndex(({ id }) => id === message.id) + 1);
  if (part.state !== 'input-available' && part.state !== 'approval-requested') {
    return later.length === 0 && isBusy(chat) && part.approval?.approved !== false ? 'running' : 'unconfirmed';
  }
  if (later.length === 0) {
    return 'waiting';
  }
  // Another device may have answered the call, until the server has answered the message that skips it.
  return later.some(({ role, metadata }) => role === 'assistant' && metadata?.genkit?.finished)
    ? 'skipped'
    : 'unconfirmed';
}
