import { randomUUID } from 'node:crypto';
import { type ChatState, type Fork, forksOf } from '../../formats/chat-record';
import { listStoreOf, recordInList } from './chat-list';
import { badRequest, publicError, tabIsBehind } from './errors';
import { findTurnAsking, turnsOf } from './plan/chat-turns';
import type { ChatSnapshot } from './store/snapshots';
import type { StoredChat } from './store/stored-chat';
import { completed, isRunning, isSwitching, turnOf } from './store/stored-turn';

interface Wanted {
  messageId: string;
  index: number;
}

/** Quick clicks on a picker overlap, and each follows the one before. */
const MAX_ATTEMPTS = 20;

/** A switch is stored as a turn with no output, so that it takes the chat's lock and is what the next load finds. */
export async function switchVersion(chat: StoredChat, wanted: Wanted): Promise<ChatSnapshot> {
  listStoreOf(chat.services);
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const latest = await chat.latest();
    if (latest && isSwitching(latest)) {
      await chat.untilClosed(latest);
      continue;
    }
    const switched = await switchFrom(chat, latest, wanted);
    if (switched) {
      return switched;
    }
  }
  throw tabIsBehind();
}

/** Gives `undefined` if something else took the chat's lock first. */
async function switchFrom(
  chat: StoredChat,
  latest: ChatSnapshot | undefined,
  { messageId, index }: Wanted,
): Promise<ChatSnapshot | undefined> {
  const fork = latest && findFork(latest.state ?? {}, messageId);
  if (!latest || !fork) {
    throw publicError('NOT_FOUND', 'The chat has no such message with versions. Load it again.');
  }
  const version = fork.versions[index];
  if (!version) {
    throw badRequest(`index must be from 0 to ${fork.versions.length - 1}.`);
  }
  if (isRunning(latest)) {
    throw publicError('ABORTED', 'An answer is being written. Stop it, or wait for its end.');
  }
  if (index === fork.index) {
    return latest;
  }

  const target = await chat.read(version.snapshotId);
  if (!target) {
    throw publicError('NOT_FOUND', 'That version is no longer stored.');
  }
  const { state } = await chat.stateAfter(target);
  const versions = fork.versions.map((each, position) =>
    position === fork.index ? { ...each, snapshotId: latest.snapshotId } : each,
  );
  const genkitChatForks = [
    ...forksOf(latest.state).filter(({ at }) => at < fork.at),
    { at: fork.at, index, versions },
    ...forksOf(state).filter(({ at }) => at > fork.at),
  ];

  const token = randomUUID();
  const begun = await chat.begin(
    latest,
    { ...state, genkitChatForks },
    { requestId: token, answerId: version.answerId, token },
  );
  const switched = begun && turnOf(begun)?.token === token ? await chat.update(begun, completed) : undefined;
  if (switched) {
    await recordInList(chat, switched).catch(chat.services.errors.report);
  }
  return switched;
}

/** A picker may sit on the answer, or on the question that was edited. */
function findFork(state: ChatState, messageId: string): Fork | undefined {
  const history = state.messages ?? [];
  const answerId = findTurnAsking(history, turnsOf(history), messageId)?.answerId ?? messageId;
  return forksOf(state).findLast(({ versions }) => versions.some((version) => version.answerId === answerId));
}
