import type { Metadata } from '../genkit/protocol';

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

export function isApprovalNeeded(
  needsApproval: NeedsApproval,
  call: { toolName: string; input: unknown; interrupt: Interrupt },
): boolean {
  if (typeof needsApproval === 'function') {
    return needsApproval(call);
  }
  // Genkit drops the namespace before the model sees a tool.
  return needsApproval.some((name) => withoutNamespace(name) === withoutNamespace(call.toolName));
}

function withoutNamespace(name: string): string {
  return name.slice(name.lastIndexOf('/') + 1);
}
