// The paths under the route. Each takes Genkit's `{ data }` and gives a `result`.
import { deleteChat, listChats, renameChat } from '../chat-list';
import { clientViewOf } from '../client-view';
import { badRequest, publicError } from '../errors';
import type { ChatAgent } from '../run/chat-agent';
import type { Caller, Services } from '../services';
import { StoredChat, sessionOf } from '../store/stored-chat';
import { switchVersion } from '../switch-version';
import { stopTurn } from '../turn/stop-turn';
import { validate } from './read-body';
import {
  DeleteChatSchema,
  GetSnapshotSchema,
  IdSchema,
  ListChatsSchema,
  RenameChatSchema,
  StopSchema,
  SwitchVersionSchema,
} from './schemas';

/** One request that has passed `authenticate`. */
export interface Call {
  services: Services;
  caller: Caller;
  agent: ChatAgent;
  body: unknown;
}

export const actions: Record<string, (call: Call) => Promise<unknown>> = {
  async getSnapshot(call) {
    const { sessionId, snapshotId } = validate(GetSnapshotSchema, call.body).data;
    if (!sessionId && !snapshotId) {
      throw badRequest('data: Expected a sessionId or a snapshotId.');
    }
    const chat = await chatOf(call, { sessionId, snapshotId });
    // Only the latest snapshot knows who owns the chat now.
    const latest = await chat.latest();
    const snapshot = snapshotId ? await chat.read(snapshotId) : latest;
    if (!snapshot) {
      throw noSnapshot();
    }
    return clientViewOf(chat, call.agent, snapshot);
  },

  async stop({ services, caller, body }) {
    const { sessionId, requestId } = validate(StopSchema, body).data;
    return { isFound: await stopTurn(new StoredChat(services, caller, sessionId), requestId) };
  },

  listChats: ({ services, caller, body }) => listChats(services, caller, validate(ListChatsSchema, body).data),

  // A list holds the chats of all agents, so any agent's route may rename or delete them.
  renameChat({ services, caller, body }) {
    const { sessionId, title } = validate(RenameChatSchema, body).data;
    return renameChat(new StoredChat(services, { ...caller, agentName: undefined }, sessionId), title);
  },

  deleteChat({ services, caller, body }) {
    const { sessionId } = validate(DeleteChatSchema, body).data;
    return deleteChat(new StoredChat(services, { ...caller, agentName: undefined }, sessionId));
  },

  async switchVersion({ services, caller, agent, body }) {
    const { sessionId, ...version } = validate(SwitchVersionSchema, body).data;
    const chat = new StoredChat(services, caller, sessionId);
    return clientViewOf(chat, agent, await switchVersion(chat, version));
  },
};

/** Genkit's own client may name a chat by one of its snapshots. */
export async function chatOf(
  { services, caller }: Call,
  { sessionId, snapshotId }: { sessionId?: string; snapshotId?: string },
): Promise<StoredChat> {
  if (sessionId) {
    return new StoredChat(services, caller, sessionId);
  }
  const snapshot = await services.snapshots.get({ snapshotId: validate(IdSchema, snapshotId) }, caller);
  const named = snapshot && sessionOf(snapshot);
  if (!named) {
    throw noSnapshot();
  }
  return new StoredChat(services, caller, named);
}

function noSnapshot() {
  return publicError('NOT_FOUND', 'There is no such snapshot.');
}
