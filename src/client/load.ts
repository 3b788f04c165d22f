import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { readChatRecord, type TurnInStore } from '../formats/chat-record';
import type { PageOptions } from '../formats/chat-wire';
import { withAllFileUrls } from '../formats/files';
import { toStreamId } from '../formats/ids';
import type { TurnRecord } from '../formats/turn-record';
import { getSnapshot } from '../genkit/get-snapshot';
import { createPost } from '../genkit/post';
import type { Snapshot } from '../genkit/protocol';
import { findOpenCalls } from '../history/call-answers';
import { recordOfContinuation } from '../history/continuation';
import type { LoadedChat } from '../history/genkit-ui-message';
import { readView, restore, toLoadedChat } from '../history/restore';
import { isKeptAnswer, listToolCallIds } from '../history/ui-messages';
import { type GenkitChatTransportConfig, sessionIdOf } from './config';
import { noteOpeningQuestions } from './opening-questions';
import { ChatStorage } from './storage';
import type { LoadObserver } from './turn-observer';

export async function loadChat(
  config: GenkitChatTransportConfig,
  chatId: string,
  page: PageOptions,
  observer: LoadObserver | undefined,
): Promise<LoadedChat> {
  const sessionId = sessionIdOf(config, chatId);
  const storage = new ChatStorage(config, chatId);
  const { known } = observer ?? {};
  const request = { ...page, since: known?.revision };
  const { snapshot, isChatServer } = await getSnapshot(config, createPost(config), { sessionId }, request);
  const { revision, isUnchanged, afterId, takesOver } = readView(snapshot) ?? {};
  const loaded = isChatServer
    ? withAllFileUrls(toLoadedChat(snapshot, config.needsApproval), config.url)
    : await fromOwnRoute(config, snapshot);
  const stored = known && isUnchanged ? known : caughtUp(known, loaded, afterId);
  if (!stored) {
    return loadChat(config, chatId, page, observer && { ...observer, known: undefined });
  }
  if (page.before !== undefined) {
    // A route that cannot page has given everything already.
    return revision === undefined ? { ...stored, messages: [] } : stored;
  }

  const latest = readChatRecord(snapshot.state)?.turn;
  const isRunning = isChatServer && snapshot.status === 'pending';
  if (isChatServer) {
    noteOpeningQuestions(sessionId, stored.messages);
  }
  const messages = isChatServer
    ? joinRunningTurn(stored.messages, { latest, isRunning, storage, sessionId, waitsForOwn: !observer })
    : withTurnInFlight(storage, stored.messages);
  const turnIds = latest ? [takesOver ?? latest.requestId, latest.requestId] : [];
  observer?.onLoad?.({ revision, turnIds, isRunning: isRunning && latest !== undefined });
  return observer ? stored : { ...stored, messages };
}

/** Puts the turns of a catch-up after the message that they follow. Gives `undefined` if that is not among the known. */
function caughtUp(
  known: LoadedChat | undefined,
  loaded: LoadedChat,
  afterId: string | undefined,
): LoadedChat | undefined {
  if (!known || afterId === undefined) {
    return loaded;
  }
  const kept = known.messages.slice(0, known.messages.findLastIndex(({ id }) => id === afterId) + 1);
  return kept.length > 0
    ? { ...loaded, olderCursor: known.olderCursor, messages: [...kept, ...loaded.messages] }
    : undefined;
}

async function fromOwnRoute(config: GenkitChatTransportConfig, snapshot: Snapshot): Promise<LoadedChat> {
  const { state } = await lastCompleted(config, snapshot);
  // Go's pending snapshots have no state.
  const messages = restore({ ...snapshot, state: snapshot.state ?? state }, config.needsApproval);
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

interface Joining {
  latest: TurnInStore | undefined;
  isRunning: boolean;
  storage: ChatStorage;
  sessionId: string;
  /** Whether to join this tab's own turn even if it has not been stored yet. */
  waitsForOwn: boolean;
}

/** Leaves a record in `storage` from which `reconnectToStream` can stream the turn that is running, whoever sent it. */
function joinRunningTurn(
  messages: UIMessage[],
  { latest, isRunning, storage, sessionId, waitsForOwn }: Joining,
): UIMessage[] {
  const own = storage.readTurn();
  const isOwnLatest = own?.requestId !== undefined && own.requestId === latest?.requestId;
  const keep = (record: TurnRecord) =>
    storage.writeTurn({ ...record, streamId: toStreamId(sessionId, record.requestId ?? '') });

  if (own && isOwnLatest && !isRunning) {
    if (own.isFollowed || !awaitsClient(messages, own)) {
      storage.removeTurn(own);
    }
    return messages;
  }
  // The sender's own turn may still be on its way, or waiting for the one that runs.
  const withOwn =
    own && !own.isFollowed && (isOwnLatest || !isStored(own, messages)) ? addTurnInFlight(messages, own) : undefined;
  if (own && withOwn && (isOwnLatest || waitsForOwn)) {
    keep(own);
    return withOwn;
  }
  if (latest && isRunning) {
    keep(recordOfFollowedTurn(messages, latest));
  } else if (own && withOwn) {
    // There is nothing to join, but a retry needs the request's id.
    storage.writeTurn({ ...own, streamId: undefined });
  } else if (own) {
    storage.removeTurn(own);
  }
  return messages;
}

function isStored({ questions }: TurnRecord, messages: UIMessage[]): boolean {
  const last = questions.at(-1);
  return messages.some(({ id }) => id === last?.id);
}

/** The restored messages with the sender's side of the turn added, or `undefined` if the server has stored it all. */
function addTurnInFlight(
  messages: UIMessage[],
  { answerId, questions, continued, isRedo }: TurnRecord,
): UIMessage[] | undefined {
  if (continued) {
    const stored = messages.at(-1);
    const isUnchanged =
      stored?.id === answerId && readAnswerMetadata(stored).snapshotId === readAnswerMetadata(continued).snapshotId;
    return isUnchanged ? [...messages.slice(0, -1), continued] : undefined;
  }
  // An edit or a regenerate replaces the stored question and all after it. Otherwise an answer to it is the newer.
  const storedAt = messages.findIndex(({ id }) => id === questions[0]?.id);
  if (storedAt < 0) {
    return [...messages, ...questions];
  }
  const answers = messages.slice(storedAt + 1).filter(isKeptAnswer);
  const isAnswered = answers.some(({ id }) => !isRedo || id === answerId);
  return isAnswered ? undefined : [...messages.slice(0, storedAt), ...questions];
}

/** A turn that ended in open calls is still replayed, since `onToolCall` has yet to hear of them. */
function awaitsClient(messages: UIMessage[], { answerId }: TurnRecord): boolean {
  const last = messages.at(-1);
  return last?.id === answerId && Boolean(readAnswerMetadata(last).open?.length);
}

/** The record for a turn that the chat server is running for someone else. */
function recordOfFollowedTurn(messages: UIMessage[], { requestId, answerId }: TurnInStore): TurnRecord {
  const record = {
    v: 1,
    requestId,
    answerId,
    isRedo: false,
    isFollowed: true,
    takenIds: listToolCallIds(messages),
  } as const;
  const answer = messages.at(-1);
  if (answer?.role !== 'assistant') {
    return { ...record, questions: messages.slice(-1), resumed: [] };
  }
  return { ...record, questions: [], ...recordOfContinuation({ answer, calls: findOpenCalls(answer) }) };
}
