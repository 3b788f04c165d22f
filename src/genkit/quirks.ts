// What Genkit and its plugins tell a client only by an error's status or text.

import { fieldsOf } from '../util/json';
import { GenkitChatError } from './errors';

/** Whether the agent checked a resume against its history and refused it, which it does before any tool starts. */
export function isRefusedResume({ message }: GenkitChatError): boolean {
  return /^(INVALID_ARGUMENT|FAILED_PRECONDITION): (resume\.(restart|respond) |Cannot 'resume')/.test(message);
}

/** Whether the error's text is the one of a `getSnapshot` route whose agent has no store. */
export function isWithoutStore({ message }: GenkitChatError): boolean {
  return /^FAILED_PRECONDITION: .* requires a persistent store/.test(message);
}

/** The statuses with which a model refuses content, and also an empty account. A safety block is `FAILED_PRECONDITION`. */
export function isRefusal(error: unknown): boolean {
  return ['INVALID_ARGUMENT', 'FAILED_PRECONDITION', 'OUT_OF_RANGE', 'UNIMPLEMENTED'].includes(
    String(fieldsOf(error).status),
  );
}

/** Plugins give these, or no status at all, both for an outage and for content that the provider refused. */
export function isVague(error: unknown): boolean {
  return ['INTERNAL', 'UNKNOWN'].includes(String(fieldsOf(error).status ?? 'UNKNOWN'));
}

/** An agent refuses a resume for calls that it no longer waits on. */
export function withReason(error: GenkitChatError): GenkitChatError {
  const { status, message, httpStatus, details } = error;
  return isRefusedResume(error)
    ? new GenkitChatError(status, message, { reason: 'behind', httpStatus, details })
    : error;
}
