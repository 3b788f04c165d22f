import { fieldsOf } from './json';

const MAX_TEXT_LENGTH = 450;

/** Why a turn or a restore failed. Its message is `STATUS: text`, short enough to show. */
export class GenkitChatError extends Error {
  override readonly name = 'GenkitChatError';
  /** Genkit's status name, such as `UNAUTHENTICATED`. */
  declare readonly status: string;
  /** Set when the server refused the request with an HTTP error. */
  declare readonly httpStatus: number | undefined;
  /** What the server attached. It can hold the whole prompt, so it is never part of the message. */
  declare readonly details: unknown;

  constructor(status: string, text: string, options: { httpStatus?: number; details?: unknown; cause?: unknown } = {}) {
    const message = text.startsWith(`${status}: `) ? text : `${status}: ${text}`;
    super(message.length > MAX_TEXT_LENGTH ? `${message.slice(0, MAX_TEXT_LENGTH)}…` : message, options);
    Object.assign(this, { status }, options);
  }

  /** Recognises errors from the other module format, or from a second install. */
  static override [Symbol.hasInstance](value: unknown): value is GenkitChatError {
    return fieldsOf(value).name === 'GenkitChatError';
  }
}

export function toChatError(cause: unknown, status = 'UNKNOWN', prefix = ''): GenkitChatError {
  if (cause instanceof GenkitChatError) return cause;
  return new GenkitChatError(status, prefix + (cause instanceof Error ? cause.message : cause), { cause });
}
