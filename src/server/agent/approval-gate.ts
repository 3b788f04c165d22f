// The server's `needsApproval`: a call waits before its tool starts, in any generation that has our middleware.

import { keyOfCall } from '../../genkit/call-queue';
import { isRequest } from '../../genkit/parts';
import type { RequestPart } from '../../genkit/protocol';
import { APPROVAL_INTERRUPT, isApprovalInterrupt } from '../../translate/needs-approval';
import type { HookContext } from '../genkit-route/complete-tool-calls';
import { type Envelope, interruptWith, withoutResumedFlag } from './quirks/genkit';

/** Never rejects. */
export type MustWait = (call: { toolName: string; input: unknown }) => Promise<boolean>;

/** The gate of one `generate`. */
export class ApprovalGate {
  /** By `keyOfCall`, what each call of a round that resumes was last interrupted with. It is the store's word. */
  private interrupts = new Map<string, unknown>();

  constructor(private readonly mustWait: MustWait) {}

  beginRound({ resume, messages }: Envelope['request']): void {
    const calls = resume ? (messages.at(-1)?.content.filter(isRequest) ?? []) : [];
    this.interrupts = new Map(
      calls.map(({ toolRequest, metadata }) => [
        keyOfCall(toolRequest),
        metadata?.interrupt ?? metadata?.resolvedInterrupt,
      ]),
    );
  }

  /** Interrupts a call that has to wait. Otherwise it gives what the tool is to be called with. */
  async pass(
    request: RequestPart,
    context: HookContext<unknown>,
    { hasStartedEarlier = false } = {},
  ): Promise<[RequestPart, HookContext<unknown>]> {
    const { name: toolName, input } = request.toolRequest;
    const interrupt = this.interrupts.get(keyOfCall(request.toolRequest));
    if (isApprovalInterrupt(interrupt)) {
      // For the tool this is its first run, so an `interrupt()` of its own still asks.
      return withoutResumedFlag(request, context);
    }
    // A call that its tool has interrupted is past the gate.
    if (!interrupt && !hasStartedEarlier && (await this.mustWait({ toolName, input }))) {
      throw interruptWith(APPROVAL_INTERRUPT);
    }
    return [request, context];
  }
}
