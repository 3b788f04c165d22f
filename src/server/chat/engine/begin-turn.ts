import { setTimeout as delay } from 'node:timers/promises';
import { mergeMetadata } from '../../../formats/chat-catalog';
import type { TurnInStore } from '../../../formats/chat-record';
import type { Message } from '../../../genkit/protocol';
import { ignore } from '../../../util/waiting';
import { AgentRun } from '../agent/agent-run';
import type { ChatAgent } from '../agent/chat-agent';
import { recentFromIn } from '../agent/compaction/summary';
import { isPublicError, publicError, shuttingDown, tabIsBehind } from '../errors';
import { TurnFiles } from '../files/turn-files';
import type { Head } from '../store/turn-store';
import { admit } from './admission';
import type { Chat } from './chat';
import type { TurnCommand } from './command';
import { withAuthor } from './decide/authors';
import { decide, type Plan } from './decide/decide';
import { closedHeader, isRunning, MISSED_HEARTBEATS } from './endings';
import { readSituation } from './read-situation';
import type { Rules } from './rules';
import type { Begun } from './running-turn';
import type { Feed } from './stream/feed';
import { idOfTurnAfter } from './succession';
import { revisionOf } from './view/revision';

const LOOK_AGAIN_MS = 250;

/** The request has had its turn already. */
export interface Repeated {
  kind: 'repeated';
  head: Head;
}

interface Beginning extends Rules {
  agent: ChatAgent;
  command: TurnCommand;
  token: string;
  feed: Feed;
  drainSignal: AbortSignal;
}

/** Decides on a command, and tries to store its turn as the one after `latest`. */
export async function beginTurn(
  chat: Chat,
  latest: Head | undefined,
  beginning: Beginning,
): Promise<Begun | Repeated | { kind: 'outrun'; rival: Head }> {
  const { requestId, retriesBy, seenSnapshotId, seenRevision } = beginning.command;
  // After a regenerate or an edit, the messages alone no longer show that a request has had its turn.
  const earlier = retriesBy === 'new-request' && (await chat.findTurn(requestId, latest, seenSnapshotId));
  if (earlier) {
    return { kind: 'repeated', head: earlier };
  }
  if (seenRevision && !latest) {
    throw publicError('NOT_FOUND', 'The chat has been deleted.');
  }

  const files = new TurnFiles(beginning.files, chat.chatId);
  const command = asStored(beginning.command, files, beginning.access && chat.caller.userId);
  const read = isRunning(latest) ? undefined : await readSituation(chat, latest, { ...beginning, command });
  const plan = read ? decide(read.situation, command) : 'behind';
  if (!read || plan === 'behind' || plan === 'answered') {
    const head = plan === 'answered' ? latest : await chat.findTurn(requestId, latest);
    return head ? { kind: 'repeated', head } : Promise.reject(tabIsBehind());
  }

  const { info, metadata } = await admit(chat, read.situation, plan, beginning.command, beginning);
  if (beginning.drainSignal.aborted) {
    throw shuttingDown();
  }
  const refuse = async (error: unknown) => {
    await removeUnlessChatExists(files, chat).catch(beginning.errors.report);
    throw error;
  };
  await files.put(plan.asked.flatMap(({ content }) => content))?.catch(refuse);
  const run = new AgentRun(chat.chatId, plan, { ...beginning, files });
  // Only the store has a question's author.
  run.isStreamIncomplete ||= beginning.access !== undefined && plan.asked.length > 0;

  const { base } = read;
  const messages = run.draft.messages();
  const turn = newTurnRecord(plan, messages, chat, beginning);
  const state = { ...plan.state, messages, genkitChatBody: turn.recovery && chat.context.body };
  const head = await chat
    .append(latest, { status: 'pending', turn, base, state })
    .catch((error: unknown) =>
      isPublicError(error) ? refuse(error) : storedDespite(error, chat, idOfTurnAfter(chat.chatId, latest), beginning),
    );
  if (!isRunning(head, beginning.token)) {
    return { kind: 'outrun', rival: head };
  }
  if (metadata) {
    await beginning.catalog
      ?.changeMetadata(chat.chatId, (current) => mergeMetadata(current, metadata))
      .catch((error: unknown) => run.fail(error));
  }
  const isSenderBehind = isBehind(command, latest);
  return { kind: 'begun', head, run, content: { offset: base.offset, state }, isSenderBehind, info };
}

function isBehind(command: TurnCommand, latest: Head | undefined): boolean {
  const { seenRevision, seenSnapshotId } = command;
  const showsDeletedQuestions = !latest && 'storedIds' in command && command.storedIds.length > 0;
  const hasSeenLatest =
    seenRevision === undefined ? seenSnapshotId === latest?.snapshotId : seenRevision === revisionOf(latest);
  return showsDeletedQuestions || !hasSeenLatest;
}

function asStored(command: TurnCommand, files: TurnFiles, author: string | undefined): TurnCommand {
  if (!('questions' in command)) {
    return command;
  }
  const questions = command.questions.map(files.inQuestion);
  return { ...command, questions: author ? questions.map((question) => withAuthor(question, author)) : questions };
}

function newTurnRecord(
  plan: Plan,
  messages: Message[],
  { caller }: Chat,
  { command, token, heartbeatMs, recovery }: Beginning,
): TurnInStore {
  const startsAt = plan.offset + (plan.state.messages?.length ?? 0);
  return {
    ...{ requestId: command.requestId, answerId: plan.answerId, questionId: plan.questionId, sender: caller.userId },
    ...{ token, startsAt, heartbeatMs, recentFrom: recentFromIn(messages) },
    recovery: recovery && plan.input && { takeovers: 0, attempts: 0, progress: startsAt },
  };
}

/** Nothing could find the files of a chat that is not there. Those of one that is go when it does. */
async function removeUnlessChatExists(files: TurnFiles, chat: Chat): Promise<void> {
  if (!(await chat.admitted().peek())) {
    await files.removeAfterDelete();
  }
}

/** A write that failed may have lost only its reply. Its files stay, since it may yet land, or be sent again. */
async function storedDespite(error: unknown, chat: Chat, snapshotId: string, beginning: Beginning): Promise<Head> {
  const head = await chat.readHead(snapshotId).catch(ignore);
  if (head && isRunning(head, beginning.token)) {
    return head;
  }
  void releaseIfStored(chat, snapshotId, beginning);
  throw error;
}

/** The write may still land. Nobody runs that turn, so it would lock the chat until it has missed its heartbeats. */
async function releaseIfStored(chat: Chat, snapshotId: string, { token, heartbeatMs }: Beginning): Promise<void> {
  const error = publicError('UNAVAILABLE', 'The answer could not be begun.');
  async function isSettled(): Promise<boolean> {
    const head = await chat.readHead(snapshotId);
    if (head && isRunning(head, token)) {
      await chat.update(head, (current) => closedHeader(current, { kind: 'failed', error }));
    }
    return head !== undefined;
  }

  const deadline = performance.now() + heartbeatMs * MISSED_HEARTBEATS;
  do {
    await delay(LOOK_AGAIN_MS, undefined, { ref: false });
  } while (performance.now() < deadline && !(await isSettled().catch(ignore)));
}
