import type { ToolUIPart } from 'ai';
import { getInterrupt } from 'genkit-chat-transport/client';

/** Only `denied`, `skipped` and `not-run` say that a tool did not run. */
export type Phase =
  'running' | 'waiting' | 'unconfirmed' | 'done' | 'failed' | 'unknown' | 'denied' | 'skipped' | 'not-run';

/** `isRunning` is whether the server is known to be writing the card's answer. */
export function phaseOf(part: ToolUIPart, isRunning: boolean): Phase {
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
  return isRunning && part.approval?.approved !== false ? 'running' : 'unconfirmed';
}
