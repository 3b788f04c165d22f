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
  return new GenkitChatError(
    isString(status) ? status : 'UNKNOWN',
    isString(message) ? message : 'The agent failed and gave no reason.',
    { httpStatus, details },
  );
}

/** `fromGenkit` tells Genkit's own answer from that of a router or a proxy. */
export async function readHttpError(response: Response): Promise<{ error: GenkitChatError; fromGenkit: boolean }> {
  const httpStatus = response.status;
  const body = response.body ? (await drain(response.body.getReader())).trim() : '';
  // Next.js answers with an error frame, and Go with `STATUS: text`.
  const json = parseJson(/^error: ?(.*)/.exec(body)?.[1] ?? body);
  const report = json ? unwrap(json) : { status: /^([A-Z_]{5,}): /.exec(body)?.[1], message: body };
  if (/^[A-Z_ ]+$/.test(`${report.status}`)) {
    return { error: reportedError(report, httpStatus), fromGenkit: true };
  }
  const said = isString(report.message) && report.message;
  const text = `HTTP ${httpStatus} from the route${said ? `: ${describeBody(said)}` : '.'}`;
  const error = new GenkitChatError(
    STATUS_OF_HTTP[httpStatus] ?? (httpStatus > 500 ? 'UNAVAILABLE' : 'UNKNOWN'),
    text,
    { httpStatus, details: json },
  );
  return { error, fromGenkit: false };
}

export function describeBody(body: string): string {
  return body.trimStart().startsWith('<') ? 'an HTML page' : body.slice(0, 200);
}

export function connectionError(text: string, cause?: unknown): GenkitChatError {
  return new GenkitChatError('UNAVAILABLE', text, { cause });
}
