import { fieldsOf, isRecord, isString, parseJson } from '../util/json';

const MAX_TEXT_LENGTH = 450;

export const REASONS = ['behind', 'deleted', 'stream-gone', 'waiting', 'too-long', 'file'] as const;

/**
 * What an app can act on, where the status alone does not say.
 * `behind`: the chat has moved on elsewhere, so load it. `deleted`: the chat is gone. `stream-gone`: the turn may go on,
 * but its stream is out of reach, so load the chat. `waiting`: a message of server code would skip the user's open calls.
 * `too-long`: the message does not fit the model's window. `file`: a file of the message cannot be read.
 */
export type ErrorReason = (typeof REASONS)[number];

export interface ErrorFields {
  reason?: ErrorReason | undefined;
  httpStatus?: number | undefined;
  details?: unknown;
  cause?: unknown;
}

/**
 * Why a turn, a load or a call to the chat server failed. Its message is `STATUS: text`, short enough to show.
 *
 * @example
 * new GenkitChatTransport({
 *   url: '/api/chat',
 *   onError: (error) => error.status === 'UNAUTHENTICATED' && location.assign('/sign-in'),
 * });
 */
export class GenkitChatError extends Error {
  override readonly name = 'GenkitChatError';
  /** Genkit's status name, such as `UNAUTHENTICATED`. */
  readonly status: string;
  /** Set where an app can act on the cause. */
  readonly reason: ErrorReason | undefined;
  /** The HTTP status, if the server refused the request with one. */
  readonly httpStatus: number | undefined;
  /** What the server attached. It can hold the whole prompt, so the message and `JSON.stringify` leave it out. */
  declare readonly details: unknown;

  constructor(status: string, text: string, options: ErrorFields = {}) {
    const message = text.startsWith(`${status}: `) ? text : `${status}: ${text}`;
    super(message.length > MAX_TEXT_LENGTH ? `${message.slice(0, MAX_TEXT_LENGTH)}…` : message, options);
    this.status = status;
    this.reason = options.reason;
    this.httpStatus = options.httpStatus;
    Object.defineProperty(this, 'details', { value: options.details, enumerable: false, writable: true });
  }

  /** Recognises errors from the other module format, or from a second install. */
  static override [Symbol.hasInstance](value: unknown): value is GenkitChatError {
    return fieldsOf(value).name === 'GenkitChatError';
  }
}

export function toChatError(cause: unknown): GenkitChatError {
  return cause instanceof GenkitChatError ? cause : new GenkitChatError('UNKNOWN', messageOf(cause), { cause });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For answers that name no status of their own: those of Go, a router or a proxy. */
const STATUS_OF_HTTP: Record<number, string> = {
  400: 'INVALID_ARGUMENT',
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  409: 'ABORTED',
  413: 'INVALID_ARGUMENT',
  429: 'RESOURCE_EXHAUSTED',
  500: 'INTERNAL',
  501: 'UNIMPLEMENTED',
};

/** An error as a Genkit server reports it: in a frame, a failed result or an HTTP body. */
export function reportedError(report: unknown, httpStatus?: number): GenkitChatError {
  const { status, message, details, reason: given } = unwrap(report);
  const reason = REASONS.find((known) => known === given);
  const text = isString(message) ? message : 'The agent failed.';
  return new GenkitChatError(isString(status) ? status : 'UNKNOWN', text, { reason, httpStatus, details });
}

/** Express wraps an error in `{ error }` where Next.js does not, and the other way round. */
function unwrap(report: unknown): Record<string, unknown> {
  const error = fieldsOf(report).error ?? report;
  return isRecord(error) ? error : { message: error };
}

/** An answer that is not Genkit's own, but a router's or a proxy's, has the response as its `cause`. */
export function httpError(response: Response, body: string, hintIfMissing: string): GenkitChatError {
  const httpStatus = response.status;
  // Next.js answers with an error frame.
  const report = unwrap(parseJson(/^error: ?(.*)/.exec(body)?.[1] ?? body));
  if (isString(report.status) && /^[A-Z_ ]+$/.test(report.status)) {
    return reportedError(report, httpStatus);
  }

  const status = STATUS_OF_HTTP[httpStatus] ?? (httpStatus > 500 ? 'UNAVAILABLE' : 'UNKNOWN');
  const text = `HTTP ${httpStatus} (${describe(isString(report.message) ? report.message : body)}).`;
  return new GenkitChatError(status, httpStatus === 404 ? `${text} ${hintIfMissing}` : text, {
    httpStatus,
    cause: response,
  });
}

export function unexpectedBody(body: string): GenkitChatError {
  return new GenkitChatError('UNKNOWN', `The route's answer is not Genkit's (${describe(body)}).`);
}

export function connectionLost(cause?: unknown): GenkitChatError {
  return new GenkitChatError('UNAVAILABLE', 'The connection ended before the answer was complete.', { cause });
}

function describe(body: string): string {
  return /^\s*</.test(body) ? 'an HTML page' : body.slice(0, 200) || 'no text';
}

/** Whether the network or a gateway has failed, or the server is being replaced. */
export function isOutage({ status, httpStatus }: GenkitChatError): boolean {
  return httpStatus === undefined ? status === 'UNAVAILABLE' : [502, 503, 504].includes(httpStatus);
}
