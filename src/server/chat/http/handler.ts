import { randomUUID } from 'node:crypto';
import { parseStreamId, streamIdOf } from '../../../formats/stream-id';
import { HEARTBEAT_HEADER, STREAM_ID_HEADER } from '../../../genkit/headers';
import { fieldsOf } from '../../../util/json';
import { ignore } from '../../../util/waiting';
import { callerOf } from '../caller';
import { publicError, toWireError } from '../errors';
import { type ChatServerOptions, DEFAULT_MAX_REQUEST_BYTES } from '../options';
import { toTurnRequest } from '../plan/turn-request';
import type { ChatAgent } from '../run/chat-agent';
import type { Services } from '../services';
import { StoredChat } from '../store/stored-chat';
import type { Feed } from '../stream/feed';
import { rejoinTurn } from '../turn/rejoin-turn';
import { Turn } from '../turn/turn';
import { actions, type Call, chatOf } from './actions';
import { readBody, validate } from './read-body';
import { IdSchema, TurnBodySchema } from './schemas';
import { streamBody } from './stream-body';

type HandlerOptions = Pick<ChatServerOptions, 'authenticate' | 'maxRequestBytes'>;

/** The other fields of a body are the app's. */
const WIRE_FIELDS = ['data', 'init', 'genkitChat'];

export function createHandler(
  services: Services,
  agent: ChatAgent,
  options: HandlerOptions,
): (request: Request) => Promise<Response> {
  return async (request) => {
    const response = await respond(request, services, agent, options).catch(async (cause: unknown) => {
      const error = await services.errors.mask(cause);
      return Response.json(toWireError(error), { status: error.httpStatus });
    });
    response.headers.set(HEARTBEAT_HEADER, String(services.heartbeatMs));
    response.headers.set('cache-control', 'no-store, no-transform');
    response.headers.set('x-content-type-options', 'nosniff');
    // A page on another origin has to read these, whatever the app's CORS set-up exposes.
    response.headers.set('access-control-expose-headers', `${STREAM_ID_HEADER}, ${HEARTBEAT_HEADER}`);
    return response;
  };
}

async function respond(
  request: Request,
  services: Services,
  agent: ChatAgent,
  options: HandlerOptions,
): Promise<Response> {
  const { authenticate, maxRequestBytes = DEFAULT_MAX_REQUEST_BYTES } = options;
  const signedIn = callerOf(services, await authenticate?.(request), agent.name);
  if (request.method !== 'POST') {
    return Response.json(toWireError(publicError('UNIMPLEMENTED', 'Only POST is served here.')), {
      status: 405,
      headers: { allow: 'POST' },
    });
  }
  const body = await readBody(request, maxRequestBytes);
  const appFields = Object.fromEntries(Object.entries(fieldsOf(body)).filter(([key]) => !WIRE_FIELDS.includes(key)));
  const call = { services, agent, body, caller: { ...signedIn, context: { ...signedIn.context, body: appFields } } };

  const path = new URL(request.url).pathname.split('/').findLast(Boolean) ?? '';
  const action = Object.hasOwn(actions, path) ? actions[path] : undefined;
  if (action) {
    return Response.json({ result: (await action(call)) ?? null });
  }
  const streamId = request.headers.get(STREAM_ID_HEADER);
  return streamId ? respondToRejoin(request, call, streamId) : respondToTurn(request, call);
}

async function respondToTurn(request: Request, call: Call): Promise<Response> {
  const { services, agent } = call;
  const { data, init = {}, genkitChat } = validate(TurnBodySchema, call.body);
  const turnRequest = toTurnRequest(data, genkitChat);
  const chat = await chatOf(call, init.sessionId || init.snapshotId ? init : { sessionId: randomUUID() });
  await agent.assertUsesOurStore(chat.options);

  // Chromium sends a POST again by itself when its connection drops before the headers.
  let turn = services.turns.find(chat, turnRequest.requestId);
  if (!turn) {
    turn = new Turn(chat, agent, turnRequest);
    services.waitUntil(turn.run());
  }
  const refusal = await turn.accepted;
  if (refusal) {
    throw refusal;
  }
  return respondWithFeed(request, turn.feed, {
    streamId: streamIdOf(chat.sessionId, turnRequest.requestId),
    services,
    onLeave: ignore,
  });
}

async function respondToRejoin(request: Request, { services, caller }: Call, streamId: string): Promise<Response> {
  const named = parseStreamId(streamId);
  const left = new AbortController();
  const chat = named && new StoredChat(services, caller, validate(IdSchema, named.sessionId));
  const feed = chat && (await rejoinTurn(chat, named.key, left.signal));
  return feed
    ? respondWithFeed(request, feed, { streamId, services, onLeave: () => left.abort() })
    : new Response(null, { status: 204 });
}

async function respondWithFeed(
  request: Request,
  feed: Feed,
  { streamId, services, onLeave }: { streamId: string; services: Services; onLeave(): void },
): Promise<Response> {
  // Genkit's `runFlow` asks for the result alone.
  if (!request.headers.get('accept')?.includes('text/event-stream')) {
    await feed.ended;
    return Response.json({ result: feed.result });
  }
  const headers = {
    'content-type': 'text/event-stream; charset=utf-8',
    'x-accel-buffering': 'no',
    [STREAM_ID_HEADER]: streamId,
  };
  return new Response(streamBody(feed, services.heartbeatMs, onLeave), { headers });
}
