import { GenkitChatError } from '../../genkit/genkit-chat-error';
import { fieldsOf, isString } from '../../util/json';
import { ignore } from '../../util/waiting';

const STATUSES: Record<string, [httpStatus: number, sentence: string]> = {
  CANCELLED: [499, 'The request was cancelled.'],
  UNKNOWN: [500, 'Something went wrong.'],
  INVALID_ARGUMENT: [400, 'The request was not accepted.'],
  DEADLINE_EXCEEDED: [504, 'It took too long.'],
  NOT_FOUND: [404, 'Something that was needed is missing.'],
  ALREADY_EXISTS: [409, 'That exists already.'],
  PERMISSION_DENIED: [403, 'That is not allowed.'],
  UNAUTHENTICATED: [401, 'The credentials were not accepted.'],
  RESOURCE_EXHAUSTED: [429, 'A limit has been reached. Try again later.'],
  FAILED_PRECONDITION: [400, 'That could not be done.'],
  ABORTED: [409, 'The work was given up.'],
  OUT_OF_RANGE: [400, 'The request was out of range.'],
  UNIMPLEMENTED: [501, 'That is not supported.'],
  INTERNAL: [500, 'Something went wrong.'],
  UNAVAILABLE: [503, 'The service is not available right now.'],
  DATA_LOSS: [500, 'Some data was lost.'],
};

/** The errors whose text may leave the server. */
const publicErrors = new WeakSet<object>();

export function publicError(
  status: string,
  text: string,
  options: { httpStatus?: number; details?: unknown; cause?: unknown } = {},
): GenkitChatError {
  const error = new GenkitChatError(status, text, { httpStatus: STATUSES[status]?.[0], ...options });
  publicErrors.add(error);
  return error;
}

export function isPublicError(error: unknown): error is GenkitChatError {
  return error instanceof GenkitChatError && publicErrors.has(error);
}

export function badRequest(text: string): GenkitChatError {
  return publicError('INVALID_ARGUMENT', text);
}

export function tabIsBehind(): GenkitChatError {
  return publicError('ABORTED', 'The chat has moved on in another tab or device. Load it again.');
}

/** An error as Genkit's wire carries it. */
export function toWireError({ status, message, details }: GenkitChatError): {
  status: string;
  message: string;
  details?: unknown;
} {
  return { status, message: message.slice(`${status}: `.length), ...(details !== undefined && { details }) };
}

export class ErrorMask {
  constructor(private readonly onError: (error: unknown) => unknown = console.error) {}

  /** Tells `onError`, and gives the error as the user may see it. */
  async mask(error: unknown): Promise<GenkitChatError> {
    if (isPublicError(error)) {
      return error;
    }
    const chosenText = await (async () => this.onError(error))().catch(ignore);
    // Apps load two copies of Genkit, so its errors are known by their shape.
    const { name, status: givenStatus, originalMessage, detail } = fieldsOf(error);
    const status = isString(givenStatus) && Object.hasOwn(STATUSES, givenStatus) ? givenStatus : 'INTERNAL';
    if (isString(chosenText) && chosenText) {
      return publicError(status, chosenText, { cause: error });
    }
    if (name === 'UserFacingError' && isString(originalMessage)) {
      return publicError(status, originalMessage, { details: detail, cause: error });
    }
    return publicError(status, STATUSES[status]?.[1] ?? '', { cause: error });
  }

  /** For an error that the user need not hear of. */
  readonly report = (error: unknown): void => void this.mask(error);

  /** A mistake in the app's set-up. It names no secret, so both the log and the screen get it. */
  misconfigured(text: string): GenkitChatError {
    this.report(new GenkitChatError('INTERNAL', text));
    return publicError('INTERNAL', text);
  }
}
