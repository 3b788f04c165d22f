import { fieldsOf } from '../util/json';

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
