import type { UIMessage } from 'ai';
import { chatRecordOf } from '../formats/chat-record';
import { streamIdOf } from '../formats/stream-id';
import type { TurnRecord } from '../formats/turn-record';
import { getSnapshot } from '../genkit/get-snapshot';
import { createPost } from '../genkit/post';
import type { Snapshot } from '../genkit/protocol';
import type { LoadedChat } from '../history/genkit-ui-message';
import { restore } from '../history/restore';
import { addTurnInFlight, awaitsClient, recordOfFollowedTurn } from '../turn/turn-in-flight';
import { ChatStorage } from './chat-storage';
import { type GenkitChatTransportConfig, sessionIdOf } from './config';
import { noteOpeningQuestions } from './opening-questions';

export async function loadChat(config: GenkitChatTransportConfig, chatId: string): Promise<LoadedChat> {
  const sessionId = sessionIdOf(config, chatId);
  const storage = new ChatStorage(config, chatId);
  const { snapshot, isChatServer } = await getSnapshot(config, createPost(config), { sessionId });
  const { state } = isChatServer ? snapshot : await lastCompleted(config, snapshot);
  // Go's pending snapshots have no state.
  const restored = restore({ ...snapshot, state: snapshot.state ?? state }, config.needsApproval);
  if (isChatServer) {
    noteOpeningQuestions(sessionId, restored);
  }
  const messages = isChatServer
    ? joinRunningTurn(restored, snapshot, { storage, sessionId })
    : withTurnInFlight(storage, restored);
  return { messages, custom: state?.custom, artifacts: state?.artifacts ?? [] };
}

/** On Genkit's own route, the agent goes on from the last turn that did not fail. */
async function lastCompleted(config: GenkitChatTransportConfig, latest: Snapshot): Promise<Snapshot> {
  const visited = new Set<string>();
  let snapshot = latest;
  while ((snapshot.status ?? 'completed') !== 'completed') {
    const snapshotId = snapshot.parentId;
    if (!snapshotId || visited.has(snapshotId)) {
      return {};
    }
    visited.add(snapshotId);
    ({ snapshot } = await getSnapshot(config, createPost(config), { snapshotId }));
  }
  return snapshot;
}

export function withTurnInFlight(storage: ChatStorage, messages: UIMessage[]): UIMessage[] {
  const record = storage.readTurn();
  if (!record) {
    return messages;
  }
  const added = addTurnInFlight(messages, record);
  if (!added && !awaitsClient(messages, record)) {
    storage.removeTurn(record);
  }
  return added ?? messages;
}

/** Leaves a record in `storage` from which `reconnectToStream` can stream the turn that is running, whoever sent it. */
function joinRunningTurn(
  messages: UIMessage[],
  { status, state }: Snapshot,
  { storage, sessionId }: { storage: ChatStorage; sessionId: string },
): UIMessage[] {
  const latest = chatRecordOf(state)?.turn;
  const own = storage.readTurn();
  const isOwnLatest = own?.requestId !== undefined && own.requestId === latest?.requestId;
  const isRunning = status === 'pending';
  const keep = (record: TurnRecord) =>
    storage.writeTurn({ ...record, streamId: streamIdOf(sessionId, record.requestId ?? '') });

  if (own && isOwnLatest && !isRunning) {
    if (own.isFollowed || !awaitsClient(messages, own)) {
      storage.removeTurn(own);
    }
    return messages;
  }
  // The sender's own turn may still be on its way, or waiting for the one that runs.
  const withOwn =
    own && !own.isFollowed && (isOwnLatest || !isStored(own, messages)) ? addTurnInFlight(messages, own) : undefined;
  if (own && withOwn) {
    keep(own);
    return withOwn;
  }
  if (latest && isRunning) {
    keep(recordOfFollowedTurn(messages, latest));
  } else if (own) {
    storage.removeTurn(own);
  }
  return messages;
}

function isStored({ questions }: TurnRecord, messages: UIMessage[]): boolean {
  const last = questions.at(-1);
  return messages.some(({ id }) => id === last?.id);
}
