import * as v from 'valibot';
import { parseJson } from '../../../util/json';
import { ignore } from '../../../util/waiting';
import { badRequest, publicError } from '../errors';
import { assertIsSmallJson } from './limits';

/** Reads a JSON body. A form on another site cannot send that content type. */
export async function readBody(request: Request, maxBytes: number): Promise<unknown> {
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get('content-type') ?? '')) {
    throw publicError('INVALID_ARGUMENT', 'The content type must be application/json.', { httpStatus: 415 });
  }
  const text = await readText(request, maxBytes);
  if (!text) {
    throw badRequest('The body is empty. Mount the handler before any body parser, such as express.json().');
  }
  assertIsSmallJson(text);
  const body = parseJson(text);
  if (body === undefined) {
    throw badRequest('The body is not JSON. A proxy may have cut it short, as that of Next.js does at 10 MB.');
  }
  return body;
}

async function readText({ headers, body, bodyUsed }: Request, maxBytes: number): Promise<string> {
  if (Number(headers.get('content-length')) > maxBytes) {
    throw tooLarge(maxBytes);
  }
  if (!body || bodyUsed) {
    return '';
  }
  const reader = body.getReader();
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  while (bytes <= maxBytes) {
    const { value } = await reader.read().catch(() => Promise.reject(badRequest('The body was cut short.')));
    if (!value) {
      return new TextDecoder().decode(Buffer.concat(pieces));
    }
    pieces.push(value);
    bytes += value.length;
  }
  // Cancelling would close the connection before the answer is out.
  reader.closed.catch(ignore);
  reader.releaseLock();
  throw tooLarge(maxBytes);
}

function tooLarge(maxBytes: number) {
  return publicError('INVALID_ARGUMENT', `The request is larger than maxRequestBytes (${maxBytes}).`, {
    httpStatus: 413,
  });
}

/** The value as the schema reads it. Otherwise a 400 that names the first field at fault. */
export function validate<Schema extends v.GenericSchema>(schema: Schema, value: unknown): v.InferOutput<Schema> {
  const { success, output, issues } = v.safeParse(schema, value, { abortEarly: true });
  if (success) {
    return output;
  }
  throw badRequest(`${v.getDotPath(issues[0]) ?? 'The body'}: ${issues[0].message.slice(0, 200)}.`);
}
