import { CallQueue, keyOfCall } from '../../genkit/call-queue';
import { isRequest } from '../../genkit/parts';
import type { Message, Part } from '../../genkit/protocol';
import { isString } from '../../util/json';
import { madeUpRef, withRef } from './provider-refs';

/** Gives the calls of one model message refs that are unique in the session, the same while streaming and when whole. */
export class SessionRefs {
  private readonly taken = new Set<string | undefined>();
  /** The refs that were streamed, filed under the provider's name and ref. */
  private streamed = new CallQueue<string>();
  /** Those of them whose input is still growing. */
  private readonly growing = new Map<string, string>();

  private readonly isWholeSession: boolean;

  /** If `history` is only the session's end, any ref of the provider's may have been used before. */
  constructor(history: Message[], { isWholeSession = true } = {}) {
    this.isWholeSession = isWholeSession;
    for (const { content } of history) {
      for (const { toolRequest } of content) {
        this.taken.add(toolRequest?.ref);
      }
    }
  }

  /** A streamed request counts as partial: Anthropic streams `{}`, and only the response has the input. */
  forStreamed(part: Part): Part {
    if (!isRequest(part)) {
      return part;
    }
    const { name, ref: providerRef, input, partial } = part.toolRequest;
    // A provider may give its ref only with a call's first piece.
    const keys = [keyOfCall({ name, ref: providerRef }), keyOfCall({ name })] as const;
    const ref = this.growing.get(keys[0]) ?? this.begin(name, providerRef);
    for (const key of keys) {
      if (partial) {
        this.growing.set(key, ref);
      } else if (this.growing.get(key) === ref) {
        this.growing.delete(key);
      }
    }
    // The client takes a partial string for a fragment of JSON.
    return { ...part, toolRequest: { name, ref, input: isString(input) ? undefined : input, partial: true } };
  }

  forWhole(part: Part): Part {
    if (!isRequest(part)) {
      return part;
    }
    return withRef(part, this.streamed.take(part.toolRequest) ?? this.unique(part.toolRequest.ref));
  }

  /** The model begins its message again. The refs so far stay taken, since the client has seen them. */
  forgetStreamed(): void {
    this.streamed = new CallQueue();
    this.growing.clear();
  }

  private begin(name: string, providerRef: string | undefined): string {
    const ref = this.unique(providerRef);
    this.streamed.add(ref, { name, ref: providerRef });
    return ref;
  }

  private unique(providerRef: string | undefined): string {
    const ref = providerRef && this.isWholeSession && !this.taken.has(providerRef) ? providerRef : madeUpRef();
    this.taken.add(ref);
    return ref;
  }
}
