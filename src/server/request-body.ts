// Reading and checking a request. A few megabytes of JSON can hold millions of objects, so its size alone bounds nothing.
import * as v from 'valibot';
import { copyAsJson, fieldsOf, isDeeperThan, parseJson } from '../util/json';
import { AnyObject, maybe } from '../util/schema';
import { ignore } from '../util/waiting';
import { badRequest, publicError } from './errors';

/** Far beyond real messages, and it leaves room for the levels that a snapshot adds. */
const MAX_DEPTH = 200;
/** More than any model takes in one prompt. */
const MAX_VALUES = 250_000;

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

/** Looks at the text, since parsing it is already the work that a request must not cause. */
function assertIsSmallJson(json: string): void {
  const marks = /["[\]{},]/g;
  let depth = 0;
  let values = 0;
  for (let mark = marks.exec(json)?.[0]; mark; mark = marks.exec(json)?.[0]) {
    if (mark === '"') {
      marks.lastIndex = endOfString(json, marks.lastIndex);
    } else if (mark === ']' || mark === '}') {
      depth--;
    } else if (++values > MAX_VALUES) {
      throw badRequest(`The body holds more than ${MAX_VALUES} values.`);
    } else if (mark !== ',' && ++depth > MAX_DEPTH) {
      throw badRequest(`The body is nested more than ${MAX_DEPTH} levels deep.`);
    }
  }
}

function endOfString(json: string, start: number): number {
  const marks = /"|\\./gs;
  marks.lastIndex = start;
  for (let mark = marks.exec(json)?.[0]; mark; mark = marks.exec(json)?.[0]) {
    if (mark === '"') {
      return marks.lastIndex;
    }
  }
  return json.length;
}

/** Stores use an id as a key or a file's name, and a header carries it. */
export const IdSchema = v.pipe(v.string(), v.maxLength(256), v.regex(/^(?!\s*$)\P{Cc}+$/u, 'Expected an id'));

export const RequestIdSchema = v.pipe(v.string(), v.regex(/^[\w-]{1,64}$/));

/** To a schema an array is an object as well. */
export function object<Entries extends v.ObjectEntries>(entries: Entries) {
  return v.pipe(AnyObject, v.object(entries));
}

const ViewRequestSchema = maybe(
  object({
    since: maybe(v.string()),
    limit: maybe(v.number()),
    before: maybe(v.string()),
    requests: maybe(object({ ids: v.array(RequestIdSchema), since: maybe(v.string()) })),
  }),
);

export const GetSnapshotSchema = object({
  data: object({ sessionId: maybe(IdSchema), snapshotId: maybe(IdSchema) }),
  genkitChat: ViewRequestSchema,
});
export const StopSchema = object({
  data: object({ sessionId: IdSchema, requestId: maybe(RequestIdSchema) }),
});
export const SteerSchema = object({
  data: object({ sessionId: IdSchema, requestId: RequestIdSchema, by: RequestIdSchema, isWanted: v.boolean() }),
});
export const ListChatsSchema = object({
  data: object({
    cursor: maybe(v.string()),
    limit: maybe(v.number()),
    metadata: maybe(AnyObject),
    search: maybe(v.string()),
  }),
});
export const RenameChatSchema = object({ data: object({ sessionId: IdSchema, title: v.string() }) });
export const ChatIdSchema = object({ data: object({ sessionId: IdSchema }) });
export const SwitchVersionSchema = object({
  data: object({ sessionId: IdSchema, messageId: v.string(), index: v.number() }),
  genkitChat: ViewRequestSchema,
});

/** A copy of a value from server code, as a store would give it back. Throws if it has no such form. */
export function toStorable<Value>(value: Value, name: string): Value {
  if (isDeeperThan(value, MAX_DEPTH)) {
    throw badRequest(`${name} is nested more than ${MAX_DEPTH} levels deep, or refers to itself.`);
  }
  try {
    return copyAsJson({ value }).value;
  } catch (error) {
    throw badRequest(`${name} cannot be stored as JSON: ${fieldsOf(error).message}.`);
  }
}
