import { type ErrorFields, type ErrorReason, GenkitChatError } from '../genkit/errors';
import { fieldsOf, isString, tryCopyAsJson } from '../util/json';
import { ignore } from '../util/waiting';

const STATUSES: Record<string, { httpStatus: number; sentence: string }> = {
  CANCELLED: { httpStatus: 499, sentence: 'The request was cancelled.' },
  UNKNOWN: { httpStatus: 500, sentence: 'Something went wrong.' },
  INVALID_ARGUMENT: { httpStatus: 400, sentence: 'The request was not accepted.' },
  DEADLINE_EXCEEDED: { httpStatus: 504, sentence: 'It took too long.' },
  NOT_FOUND: { httpStatus: 404, sentence: 'Something that was needed is missing.' },
  ALREADY_EXISTS: { httpStatus: 409, sentence: 'That exists already.' },
  PERMISSION_DENIED: { httpStatus: 403, sentence: 'That is not allowed.' },
  UNAUTHENTICATED: { httpStatus: 401, sentence: 'The credentials were not accepted.' },
  RESOURCE_EXHAUSTED: { httpStatus: 429, sentence: 'A limit has been reached. Try again later.' },
  FAILED_PRECONDITION: { httpStatus: 400, sentence: 'That could not be done.' },
  ABORTED: { httpStatus: 409, sentence: 'The work was given up.' },
  OUT_OF_RANGE: { httpStatus: 400, sentence: 'The request was out of range.' },
  UNIMPLEMENTED: { httpStatus: 501, sentence: 'That is not supported.' },
  INTERNAL: { httpStatus: 500, sentence: 'Something went wrong.' },
  UNAVAILABLE: { httpStatus: 503, sentence: 'The service is not available right now.' },
  DATA_LOSS: { httpStatus: 500, sentence: 'Some data was lost.' },
};

/** A missing or wrong API key has one of these. In development such an error keeps its text. */
const SET_UP_STATUSES = ['FAILED_PRECONDITION', 'UNAUTHENTICATED'];

/** The errors whose text may leave the server. */
const publicErrors = new WeakSet<object>();

export function publicError(status: string, text: string, options: ErrorFields = {}): GenkitChatError {
  const error = new GenkitChatError(status, text, { httpStatus: STATUSES[status]?.httpStatus, ...options });
  publicErrors.add(error);
  return error;
}

/** The errors that the app should hear of, and whose text the user may see. */
const explainedErrors = new WeakMap<object, string>();

export function explainedError(status: string, text: string, cause: unknown, reason?: ErrorReason): GenkitChatError {
  const error = new GenkitChatError(status, text, { cause, reason });
  explainedErrors.set(error, text);
  return error;
}

export function isPublicError(error: unknown): error is GenkitChatError {
  return error instanceof GenkitChatError && publicErrors.has(error);
}

export function badRequest(text: string): GenkitChatError {
  return publicError('INVALID_ARGUMENT', text);
}

export function tabIsBehind(): GenkitChatError {
  return publicError('ABORTED', 'The chat has moved on in another tab or device. Load it again.', { reason: 'behind' });
}

export function serverStopped(): GenkitChatError {
  return publicError('UNAVAILABLE', 'The server stopped before the answer was complete.');
}

export function shuttingDown(): GenkitChatError {
  return publicError('UNAVAILABLE', 'This server is shutting down. Try again.');
}

export function chatIsDeleted(): GenkitChatError {
  return publicError('NOT_FOUND', 'The chat has been deleted.', { reason: 'deleted' });
}

export function noSuchChat(): GenkitChatError {
  return publicError('NOT_FOUND', 'There is no such chat.');
}

/** For a `catch` to which a deleted chat is one that is not there. */
export function unlessDeleted(error: unknown): undefined {
  if (!isPublicError(error) || error.reason !== 'deleted') {
    throw error;
  }
}

/** An error as Genkit's wire carries it. */
export function toWireError({ status, message, reason, details }: GenkitChatError) {
  const text = message.slice(`${status}: `.length);
  return { status, message: text, ...(reason && { reason }), ...(details !== undefined && { details }) };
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
    const reason = error instanceof GenkitChatError && explainedErrors.has(error) ? error.reason : undefined;
    if (isString(chosenText) && chosenText) {
      return publicError(status, chosenText, { cause: error, reason });
    }
    if (name === 'UserFacingError' && isString(originalMessage)) {
      return publicError(status, originalMessage, { details: tryCopyAsJson(detail), cause: error });
    }
    const isForDeveloper = SET_UP_STATUSES.includes(status) && process.env.NODE_ENV === 'development';
    const ownText = isForDeveloper && isString(originalMessage) ? originalMessage : explainedErrors.get(Object(error));
    return publicError(status, ownText ?? STATUSES[status]?.sentence ?? '', { cause: error, reason });
  }

  /** For an error that the user need not hear of. */
  readonly report = (error: unknown): void => void this.mask(error);

  /** A mistake in the app's set-up. It names no secret, so both the log and the screen get it. */
  misconfigured(text: string): GenkitChatError {
    this.report(new GenkitChatError('INTERNAL', text));
    return publicError('INTERNAL', text);
  }
}
