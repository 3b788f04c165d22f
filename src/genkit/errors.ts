import { fieldsOf, isRecord, isString, parseJson } from '../util/json';

const MAX_TEXT_LENGTH = 450;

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
  /** The HTTP status, if the server refused the request with one. */
  readonly httpStatus: number | undefined;
  /** What the server attached. It can hold the whole prompt, so the message and `JSON.stringify` leave it out. */
  declare readonly details: unknown;

  constructor(status: string, text: string, options: { httpStatus?: number; details?: unknown; cause?: unknown } = {}) {
    const message = text.startsWith(`${status}: `) ? text : `${status}: ${text}`;
    super(message.length > MAX_TEXT_LENGTH ? `${message.slice(0, MAX_TEXT_LENGTH)}…` : message, options);
    this.status = status;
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
  const { status, message, details } = unwrap(report);
  const text = isString(message) ? message : 'The agent failed.';
  return new GenkitChatError(isString(status) ? status : 'UNKNOWN', text, { httpStatus, details });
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

/** Plugins give these both for an outage and for content that the provider refused. */
export function isVague(error: unknown): boolean {
  return ['INTERNAL', 'UNKNOWN'].includes(String(fieldsOf(error).status));
}
