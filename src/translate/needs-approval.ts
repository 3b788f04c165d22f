import type { Metadata } from '../genkit/protocol';
import { fieldsOf } from '../util/json';

/** What a tool passed to `interrupt()`, or `true` if it passed nothing. */
export type Interrupt = true | Metadata;

/**
 * Picks the interrupts to show as approval requests: by tool name, with or without its namespace, or with a function.
 *
 * @example
 * const byName: NeedsApproval = ['transfer', 'bank/wire'];
 * const byPayload: NeedsApproval = ({ interrupt }) => interrupt !== true && interrupt.risk === 'high';
 */
export type NeedsApproval =
  readonly string[] | ((call: { toolName: string; input: unknown; interrupt: Interrupt }) => boolean);

/** What a call is interrupted with that the chat server's own `needsApproval` holds back. It is stored as it is. */
export const APPROVAL_INTERRUPT = { genkitChatNeedsApproval: true };

export function isApprovalInterrupt(interrupt: unknown): boolean {
  return fieldsOf(interrupt).genkitChatNeedsApproval === true;
}

export function isApprovalNeeded(
  needsApproval: NeedsApproval,
  call: { toolName: string; input: unknown; interrupt: Interrupt },
): boolean {
  if (isApprovalInterrupt(call.interrupt)) {
    return true;
  }
  if (typeof needsApproval === 'function') {
    return needsApproval(call);
  }
  // Genkit drops the namespace before the model sees a tool.
  return needsApproval.some((name) => withoutNamespace(name) === withoutNamespace(call.toolName));
}

function withoutNamespace(name: string): string {
  return name.slice(name.lastIndexOf('/') + 1);
}
