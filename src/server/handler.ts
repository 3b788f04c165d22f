import { randomUUID } from 'node:crypto';
import type { AccessLevel } from '../formats/chat-wire';
import { type FileStore, fileNamedBy } from '../formats/files';
import { parseStreamId, toStreamId } from '../formats/ids';
import type { GenkitChatError } from '../genkit/errors';
import { HEARTBEAT_HEADER, STREAM_ID_HEADER, USER_HEADER } from '../genkit/post';
import { fieldsOf } from '../util/json';
import { onAbort, unlessAborted } from '../util/waiting';
import type { ChatAgent } from './agent/chat-agent';
import { type Caller, tagUser } from './caller';
import type { Engine } from './engine/engine';
import type { Feed } from './engine/feed';
import { steerForPage } from './engine/steering';
import type { Chat } from './engine/stored-chat';
import { switchVersion } from './engine/switch-version';
import { readClientView } from './engine/view';
import { repeat } from './engine/work';
import { badRequest, type ErrorMask, publicError, toWireError } from './errors';
import type { UserQuota } from './limits';
import type { UserChats } from './list';
import {
  ChatIdSchema,
  GetSnapshotSchema,
  IdSchema,
  ListChatsSchema,
  RenameChatSchema,
  readBody,
  SteerSchema,
  StopSchema,
  SwitchVersionSchema,
  validate,
} from './request-body';
import { type Reply, streamBody, watchBody } from './response-body';
import { serveFile } from './serve-file';
import { isTurnBody, readCommand } from './to-command';

/** The other fields of a body are the app's. */
const WIRE_FIELDS = ['data', 'init', 'genkitChat'];

/** What one agent's route is made of. */
interface Route {
  agent: ChatAgent;
  engine: Engine;
  list: UserChats;
  errors: ErrorMask;
  heartbeatMs: number;
  maxRequestBytes: number;
  files: FileStore | undefined;
  watches: UserQuota;
  /** True if users other than the owner may read, and so may lose that right while they do. */
  hasGuests: boolean;
  signIn(request: Request): Promise<Caller>;
}
const JSON_HEADERS = { 'content-type': 'application/json' };
const STREAM_HEADERS = { 'content-type': 'text/event-stream; charset=utf-8', 'x-accel-buffering': 'no' };

export function createHandler(route: Route): (request: Request) => Promise<Response> {
  const commonHeaders = {
    [HEARTBEAT_HEADER]: String(route.heartbeatMs),
    'cache-control': 'no-store, no-transform',
    'x-content-type-options': 'nosniff',
    // A page on another origin has to read these, whatever the app's CORS set-up exposes.
    'access-control-expose-headers': `${STREAM_ID_HEADER}, ${HEARTBEAT_HEADER}, ${USER_HEADER}`,
  };
  return async (request) => {
    let user: string | undefined;
    const reply = async () => {
      const caller = await route.signIn(request);
      user = tagUser(caller);
      return respond(request, caller, route);
    };
    const { body, status, headers } = await reply().catch(async (cause: unknown) =>
      toErrorReply(await route.errors.mask(cause)),
    );
    return new Response(body, {
      status,
      headers: { ...commonHeaders, ...(user && { [USER_HEADER]: user }), ...headers },
    });
  };
}

function toErrorReply(error: GenkitChatError): Reply {
  return { body: JSON.stringify(toWireError(error)), status: error.httpStatus, headers: JSON_HEADERS };
}

async function respond(request: Request, signedIn: Caller, route: Route): Promise<Reply> {
  const { agent, engine } = route;
  const file = ['GET', 'HEAD'].includes(request.method) ? fileNamedBy(new URL(request.url).pathname) : undefined;
  if (file) {
    const chat = engine.chat(validate(IdSchema, file.chatId), { ...signedIn, agentName: agent.name }, 'read');
    return serveFile(request, chat, validate(IdSchema, file.fileId), route.files);
  }
  if (request.method !== 'POST') {
    const error = publicError('UNIMPLEMENTED', 'Only POST is served here, and GET for files.', { httpStatus: 405 });
    return { ...toErrorReply(error), headers: { ...JSON_HEADERS, allow: 'POST' } };
  }
  const body = await readBody(request, route.maxRequestBytes);
  const appFields = Object.fromEntries(Object.entries(fieldsOf(body)).filter(([key]) => !WIRE_FIELDS.includes(key)));
  const caller = { ...signedIn, agentName: agent.name, context: { ...signedIn.context, body: appFields } };
  const call = { ...route, caller, body };

  const path = new URL(request.url).pathname.split('/').findLast(Boolean) ?? '';
  const givenId = request.headers.get(STREAM_ID_HEADER);
  // The route itself may end in the name of an action.
  const action = !givenId && !isTurnBody(body) && Object.hasOwn(actions, path) ? actions[path] : undefined;
  if (action) {
    const result = await action(call);
    return result instanceof ReadableStream
      ? { body: result, headers: STREAM_HEADERS }
      : { body: JSON.stringify({ result: result ?? null }), headers: JSON_HEADERS };
  }

  const left = new AbortController();
  const { chat, feed, streamId } = givenId ? await rejoinTurn(call, givenId, left.signal) : await submitTurn(call);
  if (!chat || !feed) {
    return { body: null, status: 204 };
  }
  if (route.hasGuests) {
    const reading = engine.chat(chat.chatId, caller, 'read');
    onAbort(
      left.signal,
      repeat(async () => (await reading.isStillAllowed()) || left.abort(), route.heartbeatMs),
    );
  }
  // Genkit's `runFlow` asks for the result alone.
  if (!request.headers.get('accept')?.includes('text/event-stream')) {
    await unlessAborted(feed.ended, left.signal);
    if (left.signal.aborted) {
      throw publicError('PERMISSION_DENIED', 'This user may no longer read the chat.');
    }
    left.abort();
    return { body: `{"result":${feed.result}}`, headers: JSON_HEADERS };
  }
  const headers = { ...STREAM_HEADERS, [STREAM_ID_HEADER]: streamId };
  return { body: streamBody(feed, route.heartbeatMs, left), headers };
}

async function submitTurn(call: ActionRequest): Promise<{ chat: Chat; feed: Feed; streamId: string }> {
  const { command, init } = readCommand(call.body);
  const user = tagUser(call.caller);
  if (command.user && user && command.user !== user) {
    throw publicError('PERMISSION_DENIED', 'Another user has signed in since that was written, so it was not sent.');
  }
  const chat = await openChat(call, init.sessionId || init.snapshotId ? init : { sessionId: randomUUID() }, 'write');
  const { feed } = await call.engine.submit(chat, call.agent, command);
  return { chat, feed, streamId: toStreamId(chat.chatId, command.requestId) };
}

async function rejoinTurn({ engine, caller }: ActionRequest, streamId: string, signal: AbortSignal) {
  const named = parseStreamId(streamId);
  const chat = named && engine.chat(validate(IdSchema, named.sessionId), caller, 'read');
  return { chat, feed: chat && (await engine.rejoin(chat, named, signal)), streamId };
}

/** One request that has passed `authenticate`. */
interface ActionRequest extends Route {
  caller: Caller;
  body: unknown;
}

/** The paths under the route. Each takes Genkit's `{ data }` and gives a `result`, or a stream. */
export const actions: Record<string, (call: ActionRequest) => Promise<unknown>> = {
  async getSnapshot(call) {
    const { data, genkitChat: request } = validate(GetSnapshotSchema, call.body);
    const { sessionId, snapshotId } = data;
    if (!sessionId && !snapshotId) {
      throw badRequest('data: Expected a sessionId or a snapshotId.');
    }
    const chat = await openChat(call, { sessionId, snapshotId }, 'read');
    // Only the latest snapshot knows who owns the chat now.
    const latest = await chat.latest();
    const head = snapshotId ? await chat.readHead(snapshotId) : latest;
    // Genkit's own client knows a new chat by its 404.
    if (!head && (snapshotId || !request)) {
      throw noSnapshot();
    }
    return readClientView(chat, call.agent, head, request);
  },

  async stop({ engine, caller, body }) {
    const { sessionId, requestId } = validate(StopSchema, body).data;
    return { isFound: await engine.stop(engine.chat(sessionId, caller, 'write'), requestId) };
  },

  async steer({ engine, caller, body }) {
    const { sessionId, requestId, ...steering } = validate(SteerSchema, body).data;
    return { isFound: await steerForPage(engine.chat(sessionId, caller, 'write'), requestId, steering) };
  },

  watch({ engine, caller, body, heartbeatMs, watches }) {
    const chat = engine.chat(validate(ChatIdSchema, body).data.sessionId, caller, 'read');
    const ending = new AbortController();
    onAbort(ending.signal, watches.take(caller.userId));
    return watchBody(chat, heartbeatMs, engine.work.drainSignal, ending).catch((error: unknown) => {
      ending.abort();
      throw error;
    });
  },

  listChats: ({ list, caller, body }) => list.page(caller, validate(ListChatsSchema, body).data),

  renameChat({ list, caller, body }) {
    const { sessionId, title } = validate(RenameChatSchema, body).data;
    return list.rename(sessionId, title, caller);
  },

  deleteChat: ({ list, caller, body }) => list.delete(validate(ChatIdSchema, body).data.sessionId, caller),

  async switchVersion({ engine, list, caller, agent, body }) {
    const { data, genkitChat: request } = validate(SwitchVersionSchema, body);
    const { sessionId, ...version } = data;
    list.assertIsKept();
    const chat = engine.chat(sessionId, caller, 'write');
    return readClientView(chat, agent, await switchVersion(chat, version), request && { limit: request.limit });
  },
};

/** Genkit's own client may name a chat by one of its snapshots. */
async function openChat(
  { engine, caller }: ActionRequest,
  { sessionId, snapshotId }: { sessionId?: string; snapshotId?: string },
  needed: AccessLevel,
): Promise<Chat> {
  const chatId = sessionId ?? (await engine.findChatId(validate(IdSchema, snapshotId), caller));
  if (!chatId) {
    throw noSnapshot();
  }
  return engine.chat(chatId, caller, needed);
}

function noSnapshot() {
  return publicError('NOT_FOUND', 'There is no such snapshot.');
}
