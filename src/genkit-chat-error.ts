const MARKER = Symbol.for('genkit-chat-transport.error');
const MAX_TEXT_LENGTH = 450;

/** Why a turn or a restore failed. Its message is `STATUS: text`, short enough to show. */
export class GenkitChatError extends Error {
  override readonly name = 'GenkitChatError';
  /** Genkit's status name, such as `UNAUTHENTICATED`. */
  readonly status: string;
  /** Set when the server refused the request with an HTTP error. */
  readonly httpStatus: number | undefined;
  /** What the server attached. It can hold the whole prompt, so it is never part of the message. */
  readonly details: unknown;

  constructor(status: string, text: string, options: { httpStatus?: number; details?: unknown; cause?: unknown } = {}) {
    const message = text.startsWith(`${status}: `) ? text : `${status}: ${text}`;
    super(message.length > MAX_TEXT_LENGTH ? `${message.slice(0, MAX_TEXT_LENGTH)}…` : message, options);
    this.status = status;
    this.httpStatus = options.httpStatus;
    this.details = options.details;
    Object.defineProperty(this, MARKER, { value: true });
  }

  /** Recognises errors from the other module format, or from a second install. */
  static override [Symbol.hasInstance](value: unknown): value is GenkitChatError {
    return MARKER in Object(value);
  }
}

export function toChatError(cause: unknown): GenkitChatError {
  return cause instanceof GenkitChatError ? cause : new GenkitChatError('UNKNOWN', textOfError(cause), { cause });
}

export function textOfError(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
