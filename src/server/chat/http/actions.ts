// The paths under the route. Each takes Genkit's `{ data }` and gives a `result`, or a stream.

import type { ChatAgent } from '../agent/chat-agent';
import type { Caller } from '../caller';
import type { Chat } from '../engine/chat';
import type { Engine } from '../engine/engine';
import { switchVersion } from '../engine/switch-version';
import { readClientView } from '../engine/view/client-view';
import { badRequest, publicError } from '../errors';
import type { AccessLevel } from '../hooks';
import type { UserChats } from '../user-chats';
import { validate } from './read-body';
import {
  ChatIdSchema,
  GetSnapshotSchema,
  IdSchema,
  ListChatsSchema,
  RenameChatSchema,
  StopSchema,
  SwitchVersionSchema,
} from './schemas';
import { watchBody } from './watch';

/** One request that has passed `authenticate`. */
export interface ActionRequest {
  engine: Engine;
  list: UserChats;
  caller: Caller;
  agent: ChatAgent;
  body: unknown;
  heartbeatMs: number;
}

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
    // Genkit's own client and earlier transports know a new chat by its 404.
    if (!head && (snapshotId || !request)) {
      throw noSnapshot();
    }
    return readClientView(chat, call.agent, head, request);
  },

  async stop({ engine, caller, body }) {
    const { sessionId, requestId } = validate(StopSchema, body).data;
    return { isFound: await engine.stop(engine.chat(sessionId, caller, 'write'), requestId) };
  },

  watch({ engine, caller, body, heartbeatMs }) {
    const chat = engine.chat(validate(ChatIdSchema, body).data.sessionId, caller, 'read');
    return watchBody(chat, heartbeatMs, engine.work.drainSignal);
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
    return readClientView(
      chat,
      agent,
      await switchVersion(chat, { kind: 'switch-version', ...version }),
      request && { limit: request.limit },
    );
  },
};

/** Genkit's own client may name a chat by one of its snapshots. */
export async function openChat(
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
