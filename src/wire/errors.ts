import { GenkitChatError } from '../genkit-chat-error';
import { parseJson } from '../json';
import { isRecord } from '../protocol';
import { drain } from './drain';

const STATUS_OF_HTTP: Record<number, string> = {
  400: 'INVALID_ARGUMENT',
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
  500: 'INTERNAL',
  502: 'UNAVAILABLE',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
};

/** Express wraps an error in `{ error }` where Next.js does not, and the other way round. */
function unwrap(value: unknown): Record<string, unknown> {
  const error = isRecord(value) && isRecord(value.error) ? value.error : value;
  return isRecord(error) ? error : { message: error };
}

/** An error as a Genkit server reports it: in a frame, a failed result or an HTTP body. */
export function reportedError(value: unknown, httpStatus?: number): GenkitChatError {
  const { status, message, details } = unwrap(value);
  return new GenkitChatError(
    typeof status === 'string' ? status : 'UNKNOWN',
    typeof message === 'string' ? message : 'The agent failed and gave no reason.',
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
  if (typeof report.status === 'string' && /^[A-Z_ ]+$/.test(report.status)) {
    return { error: reportedError(report, httpStatus), fromGenkit: true };
  }
  const said = [report.message, report.error].find((text) => typeof text === 'string');
  const text = `HTTP ${httpStatus} from the route${said ? `: ${describeBody(said)}` : '.'}`;
  const error = new GenkitChatError(STATUS_OF_HTTP[httpStatus] ?? 'UNKNOWN', text, { httpStatus, details: json });
  return { error, fromGenkit: false };
}

export function describeBody(body: string): string {
  return body.trimStart().startsWith('<') ? 'an HTML page' : body.slice(0, 200);
}

export function connectionError(text: string, cause?: unknown): GenkitChatError {
  return new GenkitChatError('UNAVAILABLE', text, { cause });
}
