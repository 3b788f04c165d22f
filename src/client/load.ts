// Loading a chat, together with a turn that had not ended when it was stored.

import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { readChatRecord, type TurnInStore } from '../formats/chat-record';
import type { PageOptions, ViewRequest } from '../formats/chat-wire';
import { withAllFileUrls } from '../formats/files';
import { toStreamId } from '../formats/ids';
import type { TurnRecord } from '../formats/turn-record';
import { getSnapshot, lastCompleted } from '../genkit/get-snapshot';
import { createPost } from '../genkit/post';
import type { Snapshot } from '../genkit/protocol';
import { findOpenCalls } from '../history/call-answers';
import { recordOfContinuation } from '../history/continuation';
import type { LoadedChat } from '../history/genkit-ui-message';
import { readView, restore, toLoadedChat } from '../history/restore';
import { isKeptAnswer, listToolCallIds } from '../history/ui-messages';
import { type GenkitChatTransportConfig, sessionIdOf } from './config';
import { HOOK, type Linked, type LoadLink } from './hook-link';
import { ChatStorage, noteOpeningQuestions } from './storage';

export async function loadChat(
  config: GenkitChatTransportConfig,
  chatId: string,
  { limit, before, [HOOK]: link }: PageOptions & Linked<LoadLink>,
): Promise<LoadedChat> {
  const sessionId = sessionIdOf(config, chatId);
  const { known, requests } = link ?? {};
  const request: ViewRequest = { limit, before, since: known?.revision, requests };
  const { snapshot, isChatServer, user } = await getSnapshot(config, createPost(config), { sessionId }, request);
  const { revision, isUnchanged, afterId, storedRequests, attempt } = readView(snapshot) ?? {};
  const loaded = isChatServer
    ? withAllFileUrls(toLoadedChat(snapshot, config.needsApproval), config.url)
    : await fromGenkitRoute(config, snapshot);
  const stored = known && isUnchanged ? { ...known, info: loaded.info } : caughtUp(known, loaded, afterId);
  if (!stored) {
    return loadChat(config, chatId, { limit, before, [HOOK]: link && { ...link, known: undefined } });
  }
  if (before !== undefined) {
    // A route that cannot page has given everything already.
    return revision === undefined ? { ...stored, messages: [] } : stored;
  }

  const storage = new ChatStorage(config, chatId);
  if (!isChatServer) {
    const messages = withTurnInFlight(storage, stored.messages);
    link?.onLoad?.({ join: storage.readTurn() });
    return link ? stored : { ...stored, messages };
  }

  noteOpeningQuestions(sessionId, stored.messages);
  const latest = readChatRecord(snapshot.state)?.turn;
  const isRunning = latest !== undefined && snapshot.status === 'pending';
  storage.noteUser(user);
  const own = storage.readOwnTurn();
  // The hook's outbox has the questions that are still on their way.
  const found = findTurnToJoin(stored.messages, { own, latest, isRunning, waitsForOwn: !link });
  const { requestId = '' } = found ?? {};
  const join = found && {
    ...found,
    streamId: toStreamId(sessionId, requestId, requestId === latest?.requestId ? attempt : 0),
  };
  if (own && own.requestId !== requestId) {
    storage.removeTurn(own);
  }
  if (link) {
    link.onLoad?.({ revision, storedRequests, latestRequest: latest?.requestId, isRunning, join });
    return stored;
  }
  if (join) {
    storage.writeTurn(join);
  }
  return {
    ...stored,
    messages: (join && !join.isFollowed && addTurnInFlight(stored.messages, join)) || stored.messages,
  };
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

async function fromGenkitRoute(config: GenkitChatTransportConfig, snapshot: Snapshot): Promise<LoadedChat> {
  const { state } = await lastCompleted(config, createPost(config), snapshot);
  // Go's pending snapshots have no state.
  const messages = restore({ ...snapshot, state: snapshot.state ?? state }, config.needsApproval);
  return { messages, custom: state?.custom, artifacts: state?.artifacts ?? [] };
}

export function withTurnInFlight(storage: ChatStorage, messages: UIMessage[]): UIMessage[] {
  const record = storage.readOwnTurn();
  if (!record) {
    return messages;
  }
  const added = addTurnInFlight(messages, record);
  if (!added && !awaitsClient(messages, record)) {
    storage.removeTurn(record);
  }
  return added ?? messages;
}

/** The turn on the chat server that the page has yet to stream, whoever sent it. `own` is the one in `storage`. */
function findTurnToJoin(
  messages: UIMessage[],
  chat: { own: TurnRecord | undefined; latest: TurnInStore | undefined; isRunning: boolean; waitsForOwn: boolean },
): TurnRecord | undefined {
  const { latest, isRunning, waitsForOwn } = chat;
  const own = chat.own?.isFollowed ? undefined : chat.own;
  const isOwnLatest = own?.requestId !== undefined && own.requestId === latest?.requestId;
  if (own && isOwnLatest && !isRunning) {
    return awaitsClient(messages, own) ? own : undefined;
  }
  // The sender's own turn may still be on its way, or waiting for the one that runs.
  if (own && (isOwnLatest || (waitsForOwn && !isStored(own, messages))) && addTurnInFlight(messages, own)) {
    return own;
  }
  return latest && isRunning ? recordOfFollowedTurn(messages, latest) : undefined;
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
