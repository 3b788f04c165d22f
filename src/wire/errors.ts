import { GenkitChatError } from '../genkit-chat-error';
import { fieldsOf, isRecord, isString, parseJson } from '../json';
import { drain } from './drain';

const STATUS_OF_HTTP: Record<number, string> = {
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
};

/** Express wraps an error in `{ error }` where Next.js does not, and the other way round. */
function unwrap(value: unknown): Record<string, unknown> {
  const error = fieldsOf(value).error ?? value;
  return isRecord(error) ? error : { message: error };
}

/** An error as a Genkit server reports it: in a frame, a failed result or an HTTP body. */
export function reportedError(value: unknown, httpStatus?: number): GenkitChatError {
  const { status, message, details } = unwrap(value);
  return new GenkitChatError(isString(status) ? status : 'UNKNOWN', isString(message) ? message : 'The agent failed.', {
    httpStatus,
    details,
  });
}

/** An answer that is not Genkit's own, but a router's or a proxy's, has the response as its `cause`. */
export async function readHttpError(
  response: Response,
  hintIfMissing = 'Check the url option.',
): Promise<GenkitChatError> {
  const httpStatus = response.status;
  const body = response.body ? (await drain(response.body.getReader())).trim() : '';
  // Next.js answers with an error frame, and Go with `STATUS: text`.
  const json = parseJson(/^error: ?(.*)/.exec(body)?.[1] ?? body);
  const report = json ? unwrap(json) : { status: /^([A-Z_]{5,}): /.exec(body)?.[1], message: body };
  if (/^[A-Z_ ]+$/.test(`${report.status}`)) return reportedError(report, httpStatus);

  const status = STATUS_OF_HTTP[httpStatus] ?? (httpStatus > 500 ? 'UNAVAILABLE' : 'UNKNOWN');
  const said = describe(isString(report.message) ? report.message : body);
  const text = `HTTP ${httpStatus} (${said}). ${httpStatus === 404 ? hintIfMissing : ''}`;
  return new GenkitChatError(status, text.trim(), { httpStatus, cause: response });
}

export function unexpectedBody(body: string): GenkitChatError {
  return new GenkitChatError('UNKNOWN', `The route's answer is not Genkit's (${describe(body)}).`);
}

export function connectionLost(cause?: unknown): never {
  throw new GenkitChatError('UNAVAILABLE', 'The connection ended before the answer was complete.', { cause });
}

function describe(body: string): string {
  return /^\s*</.test(body) ? 'an HTML page' : body.slice(0, 200) || 'no text';
}
