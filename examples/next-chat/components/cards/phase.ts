import type { ToolUIPart } from 'ai';
import { getInterrupt } from 'genkit-chat-transport/client';
import type { ChatMessage } from '@/server/tools';
import { type ChatHelpers, isBusy } from '../transport';

/** Only `denied` and `not-run` say that a tool did not run, and each is the server's word. */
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

  if (part.state === 'input-available' || part.state === 'approval-requested') {
    return part.callProviderMetadata?.genkit?.skipped ? 'skipped' : 'waiting';
  }
  const isLast = chat.messages.at(-1)?.id === message.id;
  return isLast && isBusy(chat) && part.approval?.approved !== false ? 'running' : 'unconfirmed';
}
