import { setTimeout as delay } from 'node:timers/promises';
import { withMarks, withoutMarks } from '../../formats/answer-metadata';
import { mergeMetadata } from '../../formats/chat-list';
import type { TurnInStore } from '../../formats/chat-record';
import type { Command } from '../../formats/command';
import type { Message } from '../../genkit/protocol';
import type { StoredTurn } from '../../history/stored-turns';
import { ignore } from '../../util/waiting';
import type { ChatAgent } from '../agent/chat-agent';
import { AgentRun } from '../agent/run';
import { recentFromIn } from '../agent/summary';
import { chatIsDeleted, isPublicError, publicError, shuttingDown, tabIsBehind, unlessDeleted } from '../errors';
import { TurnFiles } from '../files';
import { type Head, MISSED_HEARTBEATS } from '../store';
import { admit, assertIsWithinLimits, withAllowedAnswers } from './admission';
import { decide, findRedoneTurn, type Plan, type Situation } from './decide';
import type { Feed } from './feed';
import { closedHeader, idOfTurnAfter, isRunning, revisionOf, turnOf } from './heads';
import { findTurnAsking, splitIntoTurns, withoutSystem } from './questions';
import { hasUnseenTurn } from './revisions';
import type { Rules } from './rules';
import type { Begun } from './run-turn';
import type { Base, Chat } from './stored-chat';
import { guardTurn } from './turn-guard';

const LOOK_AGAIN_MS = 250;

/** The request has had its turn already. */
export interface Repeated {
  kind: 'repeated';
  head: Head;
}

interface Beginning extends Rules {
  agent: ChatAgent;
  command: Command;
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
  const { requestId, seen, isOneOff } = beginning.command;
  // After a regenerate or an edit, the messages alone no longer show that a request has had its turn.
  const earlier = !isOneOff && (await chat.findTurn(requestId, latest, seen.snapshotId));
  if (earlier) {
    return { kind: 'repeated', head: earlier };
  }
  if (seen.revision && !latest) {
    throw chatIsDeleted();
  }
  if (beginning.command.kind === 'redo' && (await hasUnseenTurn(chat, latest, seen))) {
    throw tabIsBehind();
  }

  const files = new TurnFiles(beginning, chat.chatId);
  const command = asStored(beginning.command, files, beginning.access && chat.caller.userId);
  const read = isRunning(latest) ? undefined : await readSituation(chat, latest, { ...beginning, command });
  const plan = read ? decide(read.situation, await withAllowedAnswers(command, read.situation, beginning)) : 'behind';
  if (!read || plan === 'behind' || plan === 'answered') {
    const head = plan === 'answered' ? latest : await chat.findTurn(requestId, latest);
    return head ? { kind: 'repeated', head } : Promise.reject(tabIsBehind());
  }

  const { base } = read;
  // An answer that goes on keeps its body.
  const body = { ...(plan.asked.length === 0 && base.body), ...chat.context.body };
  await assertIsWithinLimits(plan, body, files, beginning.limits);
  await files.assertAreReadable(plan.asked);
  const { info, metadata } = await admit(chat, read.situation, plan, beginning.command, beginning);
  if (beginning.drainSignal.aborted) {
    throw shuttingDown();
  }
  const refuse = async (error: unknown) => {
    await removeUnlessChatExists(files, chat).catch(beginning.errors.report);
    throw error;
  };
  await files.put(plan.asked.flatMap(({ content }) => content))?.catch(refuse);
  const run = new AgentRun(chat.chatId, plan, {
    ...beginning,
    files,
    guard: guardTurn(chat, latest, beginning),
    readEarlier: () => chat.readBackwards(base),
  });
  // Only the store has a question's author.
  run.isStreamIncomplete ||= beginning.access !== undefined && plan.asked.length > 0;

  const messages = run.draft.messages();
  const turn = newTurnRecord(plan, messages, chat, beginning);
  const state = { ...plan.state, messages, genkitChatBody: Object.keys(body).length > 0 ? body : undefined };
  const head = await chat
    .append(latest, { status: 'pending', turn, base, state })
    .catch((error: unknown) =>
      isPublicError(error) ? refuse(error) : storedDespite(error, chat, idOfTurnAfter(chat.chatId, latest), beginning),
    );
  if (!isRunning(head, beginning.token)) {
    return { kind: 'outrun', rival: head };
  }
  chat.context.body = body;
  // The version that a redo leaves may be switched back to, and go on.
  if (!read.situation.past?.keepsVersions) {
    await chat.forgetBody(base);
  }
  if (metadata) {
    await beginning.catalog
      ?.changeMetadata(chat.chatId, (current) => mergeMetadata(current, metadata))
      .catch((error: unknown) => run.fail(error));
  }
  const isSenderBehind = isBehind(command, latest);
  return { kind: 'begun', head, run, content: { offset: base.offset, state }, isSenderBehind, info };
}

function isBehind({ seen }: Command, latest: Head | undefined): boolean {
  const showsDeletedQuestions = !latest && Boolean(seen.questionIds?.length);
  const hasSeenLatest =
    seen.revision === undefined ? seen.snapshotId === latest?.snapshotId : seen.revision === revisionOf(latest);
  return showsDeletedQuestions || !hasSeenLatest;
}

function asStored(command: Command, files: TurnFiles, author: string | undefined): Command {
  if (!('questions' in command)) {
    return command;
  }
  const questions = command.questions.map(withoutMarks).map(files.inQuestion);
  return { ...command, questions: author ? questions.map((question) => withMarks(question, { author })) : questions };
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
    recovery: recovery && { takeovers: 0, attempts: 0, progress: startsAt },
  };
}

/** Nothing could find the files of a chat that is not there. Those of one that is go when it does. */
async function removeUnlessChatExists(files: TurnFiles, chat: Chat): Promise<void> {
  if (!(await chat.admitted().peek().catch(unlessDeleted))) {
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

interface Reading {
  agent: ChatAgent;
  command: Command;
  keepsVersions: boolean;
}

/** Reads all that deciding on a command takes. This is the one time that a turn reads the history. */
async function readSituation(chat: Chat, latest: Head | undefined, reading: Reading) {
  const recent = await readFrom(turnOf(latest)?.recentFrom ?? 0, chat, latest, reading);
  const { situation } = recent;
  const start = situation.offset > 0 ? await startOfNeeded(chat, situation, reading.command) : 0;
  return start < situation.offset ? readFrom(start, chat, latest, reading) : recent;
}

/** Most commands need only what follows the summary. */
async function startOfNeeded(chat: Chat, recent: Situation, command: Command): Promise<number> {
  const redone = findRedoneTurn(recent, command);
  if (redone) {
    // A redo from before a summary cannot use it, but it can use the one before that.
    const keepsSummary = recentFromIn(recent.history.slice(0, redone.start)) === recent.offset;
    return keepsSummary ? recent.offset : (turnOf(await chat.readHead(redone.stamp?.base))?.recentFrom ?? 0);
  }
  // An unanswered question travels along with later ones, so it may be stored already.
  const travelling = 'questions' in command ? command.questions.slice(0, -1) : [];
  return command.kind === 'redo' || travelling.some(({ id }) => !findTurnAsking(recent, id)) ? 0 : recent.offset;
}

async function readFrom(
  start: number,
  chat: Chat,
  latest: Head | undefined,
  { agent, command, keepsVersions }: Reading,
): Promise<{ base: Base; situation: Situation }> {
  const base = await chat.baseAfter(latest, start);
  const { state, snapshotId, offset } = base;
  const history = state.messages ?? [];
  const situation: Situation = {
    latest,
    state,
    snapshotId,
    history,
    offset,
    turns: splitIntoTurns(history, offset),
  };

  if (command.kind === 'answer') {
    const shown = await agent.transformState({ ...state, messages: withoutSystem(history) }, chat.context);
    situation.shownCalls = shown.messages?.at(-1);
  }
  const redone = findRedoneTurn(situation, command);
  if (redone) {
    const head = await headBefore(chat, latest, { ...redone, start: offset + redone.start });
    const snapshot = head && { snapshotId: head.snapshotId, state: (await chat.read(head, head.length)).state };
    situation.past = { snapshot, keepsVersions };
  }
  return { base, situation };
}

async function headBefore(
  chat: Chat,
  latest: Head | undefined,
  { stamp, start }: StoredTurn,
): Promise<Head | undefined> {
  if (stamp?.base || start === 0) {
    return chat.readHead(stamp?.base);
  }
  // Another client stored the turn, and left no note of where it began.
  for await (const head of chat.history(latest)) {
    // A snapshot of the chat server may be from another version.
    if ((head.status ?? 'completed') === 'completed' && !head.record?.turn && head.length <= start) {
      return head;
    }
  }
  return undefined;
}
