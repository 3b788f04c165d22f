import { randomUUID } from 'node:crypto';
import { type ChatState, type Fork, readForks } from '../../formats/chat-record';
import { badRequest, publicError, tabIsBehind } from '../errors';
import type { Head } from '../store';
import { isRunning, turnOf } from './heads';
import type { Chat } from './stored-chat';
import { Window } from './view';

interface SwitchVersion {
  messageId: string;
  index: number;
}

/** Quick clicks on a picker overlap, and each follows the one before. */
const MAX_ATTEMPTS = 20;

/** A switch is stored as a turn with no output, so that it takes the chat's lock and is what the next load finds. */
export async function switchVersion(chat: Chat, command: SwitchVersion): Promise<Head> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const switched = await switchFrom(chat, await chat.latest(), command);
    if (switched) {
      return switched;
    }
  }
  throw tabIsBehind();
}

/** Gives `undefined` if something else took the chat's lock first. */
async function switchFrom(
  chat: Chat,
  latest: Head | undefined,
  { messageId, index }: SwitchVersion,
): Promise<Head | undefined> {
  const end = await chat.baseAfter(latest, latest?.length);
  const current = end.state;
  // A picker may sit on the answer, or on the question that was edited.
  const fork =
    findFork(current, messageId) ?? findFork(current, (await Window.of(chat, end).turnAsking(messageId))?.answerId);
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

  const target = await chat.readHead(version.snapshotId);
  if (!target) {
    throw publicError('NOT_FOUND', 'That version is no longer stored.');
  }
  // Another first question gives the chat another title.
  const base = await chat.baseAfter(target, fork.at === 0 ? 0 : target.length);
  const versions = fork.versions.map((each, position) =>
    position === fork.index ? { ...each, snapshotId: latest.snapshotId } : each,
  );
  const genkitChatForks = [
    ...readForks(current).filter(({ at }) => at < fork.at),
    { at: fork.at, index, versions },
    ...readForks(base.state).filter(({ at }) => at > fork.at),
  ];

  const turn = {
    requestId: randomUUID(),
    answerId: version.answerId,
    token: randomUUID(),
    kept: fork.at,
    recentFrom: turnOf(target)?.recentFrom,
  };
  const head = await chat.append(latest, {
    status: 'completed',
    // The list shows how the current version stands.
    ...{ finishReason: target.finishReason, error: target.error },
    turn,
    base,
    state: { ...base.state, genkitChatForks, genkitChatBody: base.body },
  });
  if (turnOf(head)?.token !== turn.token) {
    return undefined;
  }
  await chat.forgetBody(base);
  return head;
}

function findFork(state: ChatState, answerId: string | undefined): Fork | undefined {
  return readForks(state).findLast(({ versions }) => versions.some((version) => version.answerId === answerId));
}
