// One request of the SDK's chat, from the command that it sends to what it leaves behind.

import type { UIMessage } from 'ai';
import { toCommand } from '../client/command';
import type { StreamedFile, TurnEvent } from '../client/hook-link';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { type Command, newCommandIds } from '../formats/command';
import type { CommandEntry, Entry } from '../formats/outbox';
import { isOutage, toChatError } from '../genkit/errors';
import type { Artifact } from '../genkit/protocol';
import { mapOpenCalls, withoutAnswer } from '../history/call-answers';
import type { NextTurn } from '../history/next-turn';
import { isQuestion } from '../history/ui-messages';
import { fieldsOf, isEqualJson } from '../util/json';
import { toEntryError, withFields, withGivenAnswers, without, withoutArrived, withStopNoted } from './outbox';
import {
  activeIn,
  findNext,
  isCommandEntry,
  isQuestionEntry,
  reusing,
  toQuestion,
  withEntries,
  withMessage,
} from './screen';
import {
  doubted,
  IDLE,
  isOnChatServer,
  type OpenRequest,
  type Problem,
  type State,
  type Sync,
  withProblem,
} from './state';

/** With these a server says no to a message, where other errors say that it could not take it just now. */
const REFUSALS = ['INVALID_ARGUMENT', 'FAILED_PRECONDITION', 'OUT_OF_RANGE', 'PERMISSION_DENIED', 'RESOURCE_EXHAUSTED'];

/** Makes one command of the entries that are `sending`. Without any, the chat goes on from where it stands. */
export function afterRequestStart(given: State, screen: UIMessage[], body: object | undefined): State {
  const { phase } = given;
  if (phase.kind !== 'starting') {
    return given;
  }
  const request = { kind: 'request', link: 'unopened', stop: phase.isStopped ? 'wanted' : undefined } as const;
  const { join } = phase;
  if (join) {
    const { requestId = '', answerId } = join;
    // A replay lacks some details of the cards.
    return { ...given, phase: { ...request, requestId, answerId, join, wasSent: true, screen: 'lagging' } };
  }

  // A message with nothing for the model in it only stays on the screen.
  const isBlank = (entry: CommandEntry) => isQuestionEntry(entry) && !isQuestion(toQuestion(entry));
  const state = withConfirmed(given, activeIn(given.outbox, 'sending').filter(isBlank), screen);
  const batch = activeIn(state.outbox, 'sending');
  if (batch.length === 0 && activeIn(state.outbox).some((entry) => entry.kind === 'answer' && entry.isPassed)) {
    return { ...state, phase: IDLE };
  }
  const next = findNext(state, screen);
  const command = next && toOwnCommand(state, next, batch);
  const { requestId, answerId } = command ?? newCommandIds();
  const wasSent = batch.length === 0 || batch.some(({ sentAs }) => sentAs.length > 0);
  // A retry may have the id of a request that was stopped.
  const isOver = (entry: Entry) =>
    entry.kind === 'steer'
      ? batch.some((each) => each.requestId === entry.requestId)
      : !isCommandEntry(entry) && entry.requestId === requestId;
  const outbox = without(state.outbox, isOver).map((entry) =>
    isCommandEntry(entry) && batch.includes(entry) ? withRequest(entry, requestId, state.seen, body) : entry,
  );
  return withStopNoted({
    ...state,
    outbox: [...outbox, { kind: 'sent', requestId, at: Date.now() }],
    sync: state.sync.kind === 'current' ? state.sync : { kind: 'unsure' },
    phase: { ...request, requestId, answerId, command, wasSent, screen: judgeScreen(state, command, wasSent) },
  });
}

function toOwnCommand({ seen: revision, user }: State, next: NextTurn, batch: CommandEntry[]): Command {
  const last = batch.at(-1);
  const command = { ...toCommand(next, last ?? newCommandIds()), user };
  const seen = { ...command.seen, revision };
  if (command.kind !== 'ask') {
    return { ...command, seen };
  }
  // The chat server has the other questions without an answer.
  const questions = batch.length > 0 ? batch.filter(isQuestionEntry).map(toQuestion) : command.questions.slice(-1);
  return last?.kind === 'redo'
    ? { ...command, kind: 'redo', isEdit: last.isEdit, questions, seen: { ...seen, ...last.basis } }
    : // A turn that this page has not heard of may be ahead of it on the server.
      { ...command, questions, seen, steers: batch.filter(isQuestionEntry).find(({ steers }) => steers)?.steers };
}

function withRequest(entry: CommandEntry, requestId: string, seen: string | undefined, body: object | undefined) {
  const { sentAs, since } = entry;
  const carried = { sentAs: [...new Set([...sentAs, requestId])], since: sentAs.length > 0 ? since : seen };
  return { ...entry, ...carried, body: body && fieldsOf(body) };
}

function judgeScreen({ known, confirmed, seen }: State, command: Command | undefined, wasSent: boolean) {
  // A redo rewinds the agent's state too, and the server has the last word on calls that were typed past.
  const isPlain = command?.kind === 'answer' || (command?.kind === 'ask' && command.answers.length === 0);
  // Otherwise the answer would follow messages that the user no longer sees.
  const showsEnd = known.messages.length === 0 || confirmed.some(({ id }) => id === known.messages.at(-1)?.id);
  if (!isPlain || wasSent || !showsEnd) {
    return 'lagging';
  }
  return confirmed === known.messages && known.revision === (seen || known.revision) ? 'exact' : 'inexact';
}

/** Moves entries from the outbox into the confirmed chat. The screen stays as it is. */
function withConfirmed(state: State, entries: CommandEntry[], screen: UIMessage[]): State {
  return entries.length > 0
    ? {
        ...state,
        confirmed: withEntries(state.confirmed, entries, screen),
        outbox: withoutArrived(state.outbox, entries),
      }
    : state;
}

/** Answers to calls that were never sent have gone with the message that was typed past them. */
function withDelivered(state: State, screen: UIMessage[]): State {
  return withConfirmed(state, activeIn(state.outbox, 'given', 'accepted', 'sending'), screen);
}

export function afterTurnEvent(state: State, screen: UIMessage[], event: TurnEvent): State {
  const { phase: request } = state;
  if (request.kind !== 'request') {
    return state;
  }
  const changed = (fields: Partial<OpenRequest>, rest = state): State => ({
    ...rest,
    phase: { ...request, ...fields },
  });
  switch (event.type) {
    case 'began':
      return changed({ stopTurn: event.stop });
    case 'connected': {
      const accepted = event.isChatServer ? [] : activeIn(state.outbox, 'sending');
      const outbox = withFields(state.outbox, accepted, { status: 'accepted' });
      return withStopNoted(changed({ link: 'open' }, { ...state, outbox, problem: undefined, isRetryDue: false }));
    }
    case 'reconnecting':
      return changed({ link: 'reconnecting' });
    case 'withdrawn':
      return { ...state, outbox: withFields(state.outbox, activeIn(state.outbox, 'accepted'), { status: 'sending' }) };
    case 'stored': {
      if (request.join) {
        return state;
      }
      const { answerId, revision, isSenderBehind, at } = event;
      const info = state.info && { ...state.info, status: 'running' as const, updatedAt: at ?? state.info.updatedAt };
      const delivered = withDelivered({ ...state, info }, screen);
      return isSenderBehind
        ? changed({ answerId, screen: 'behind' }, delivered)
        : changed({ answerId }, { ...delivered, seen: revision });
    }
    case 'shown':
      return request.hasOutput ? state : changed({ hasOutput: true });
    case 'file':
      return changed({ files: [...(request.files ?? []), event.file] });
    case 'lagging':
      return request.screen === 'behind' ? state : changed({ screen: 'lagging' });
    case 'concluded':
      return changed(
        { result: event },
        { ...state, info: state.info && { ...state.info, status: event.status ?? state.info.status } },
      );
    case 'failed':
      return changed({ failure: event });
    case 'ended':
      return changed({ link: 'closed' });
  }
}

export function afterDataPart(state: State, part: { type: string; data: unknown }): State {
  const { type, data } = part;
  // An imported message may have a part of either name.
  if ((type !== 'data-custom' && type !== 'data-artifact') || !('transient' in part)) {
    return state;
  }
  const { phase, artifacts } = state;
  // That is the data which the transport gives these parts.
  const change = type === 'data-custom' ? { custom: data } : { artifacts: withArtifact(artifacts, data as Artifact) };
  return { ...state, ...change, phase: phase.kind === 'request' ? { ...phase, hasChangedAgentState: true } : phase };
}

/** An artifact replaces the one of its name. A replay brings the nameless ones again. */
function withArtifact(artifacts: Artifact[], added: Artifact): Artifact[] {
  const isSame = (artifact: Artifact) => (added.name ? artifact.name === added.name : isEqualJson(artifact, added));
  return artifacts.some(isSame)
    ? artifacts.map((artifact) => (isSame(artifact) ? added : artifact))
    : [...artifacts, added];
}

/** The SDK also fails a request by itself, as when a schema refuses a part. */
export function afterSdkError(state: State, error: Error): State {
  const { phase } = state;
  return phase.kind === 'request' && !phase.failure
    ? { ...state, phase: { ...phase, screen: 'lagging', failure: { error, isCutOff: false } } }
    : state;
}

export function afterRequestEnd(before: State, screen: UIMessage[]): State {
  const { phase: request } = before;
  if (request.kind !== 'request') {
    return before;
  }
  const { result, stop, requestId } = request;
  const isChatServer = isOnChatServer(before);
  // The user has asked for the end that a lost connection brought.
  const problem = stop && request.failure?.isCutOff ? undefined : toProblem(before, request);
  const hasEnded = !isChatServer || (result !== undefined && !problem?.isHeld);
  // Until the page has seen its own turn in the chat, that turn must not put it behind.
  const isSeen = hasEnded && request.screen !== 'behind';
  const isOver = (entry: Entry) =>
    entry.requestId === requestId && ((entry.kind === 'stop' && hasEnded) || (entry.kind === 'sent' && isSeen));
  const state = withAnswerKept(
    result?.isAnswered && !isChatServer ? withDelivered(before, screen) : before,
    request,
    screen,
  );
  const isSplit = isRefusalOfEntries(problem) && activeIn(state.outbox, 'sending').length > 1;
  const ended: State = {
    ...state,
    phase: stop ? { kind: 'just-stopped' } : IDLE,
    seen: isSeen ? (result?.revision ?? state.seen) : state.seen,
    running: hasEnded || problem?.source === 'turn' ? undefined : { requestId },
    draft: undefined,
    outbox: withUndelivered(without(state.outbox, isOver), request, problem, screen),
  };
  const synced = withSyncAfter(withGivenAnswers(ended, screen), request, problem);
  return problem && !isSplit ? withProblem(synced, problem) : synced;
}

function toProblem(state: State, { failure, command }: OpenRequest): Problem | undefined {
  if (!failure) {
    return undefined;
  }
  const { error, isCutOff } = failure;
  const { reason } = toChatError(error);
  if (isOnChatServer(state) && reason === 'stream-gone') {
    return { source: 'connection', error, isHeld: true };
  }
  const isUnconfirmed = command?.kind === 'answer' && activeIn(state.outbox, 'sending').length > 0;
  // An approval is not sent again, so the loads that look for it take the place of the attempts.
  const isLostApproval = isOnChatServer(state) && isUnconfirmed && !isCutOff && isOutage(toChatError(error));
  return {
    source: isCutOff ? 'connection' : 'turn',
    error,
    isHeld: reason === 'behind' || reason === 'deleted' || isLostApproval,
  };
}

function isRefusalOfEntries(problem: Problem | undefined): boolean {
  return problem?.source === 'turn' && !problem.isHeld && REFUSALS.includes(toChatError(problem.error).status);
}

/** The streamed answer joins the confirmed chat, unless what it answers is still in the outbox. */
function withAnswerKept(state: State, { answerId, files }: OpenRequest, screen: UIMessage[]): State {
  const streamed = screen.findLast(({ id }) => id === answerId);
  const answer = streamed && files ? withFilenames(streamed, files) : streamed;
  const entry = activeIn(state.outbox, 'sending', 'accepted').findLast((each) => each.answerId === answerId);
  if (!answer || entry?.kind === 'ask' || entry?.kind === 'redo') {
    return state;
  }
  if (entry?.status === 'sending') {
    // Genkit's own route would run the tool again, so its cards now say whether it may have run.
    return isOnChatServer(state) ? state : { ...state, outbox: withFields(state.outbox, [entry], { message: answer }) };
  }
  // Whatever the user has answered meanwhile is not confirmed.
  const unanswered = readAnswerMetadata(answer).open ? mapOpenCalls(answer, ({ part }) => withoutAnswer(part)) : answer;
  const confirmed = withMessage(state.confirmed, reusing([answer], [unanswered])[0]);
  return { ...state, confirmed, outbox: without(state.outbox, (each) => each === entry) };
}

/** Two files may have one URL, and an answer that goes on has earlier ones. So they are paired from the end. */
function withFilenames(answer: UIMessage, files: StreamedFile[]): UIMessage {
  const unpaired = [...files];
  const parts = answer.parts.toReversed().map((part) => {
    const index = part.type === 'file' ? unpaired.findLastIndex(({ url }) => url === part.url) : -1;
    const filename = index < 0 ? undefined : unpaired.splice(index, 1)[0]?.filename;
    return filename ? { ...part, filename } : part;
  });
  return { ...answer, parts: parts.reverse() };
}

function withUndelivered(
  outbox: Entry[],
  { requestId }: OpenRequest,
  problem: Problem | undefined,
  screen: UIMessage[],
): Entry[] {
  const batch = activeIn(outbox, 'sending');
  const error = problem && !problem.isHeld ? toEntryError(toChatError(problem.error)) : undefined;
  if (!isRefusalOfEntries(problem)) {
    return withFields(outbox, batch, { status: 'unknown', error });
  }
  return outbox.map((entry): Entry => {
    if (!isCommandEntry(entry) || !batch.includes(entry)) {
      return entry;
    }
    const unsent = { ...entry, sentAs: entry.sentAs.filter((id) => id !== requestId) };
    if (unsent.kind === 'answer') {
      return { ...unsent, status: 'refused', error };
    }
    // The refusal does not say which message caused it.
    if (batch.length > 1) {
      return { ...unsent, status: 'due', goesAlone: true };
    }
    const afterId = screen[screen.findIndex(({ id }) => id === unsent.questionId) - 1]?.id ?? '';
    return { ...unsent, status: 'refused', error, goesAlone: false, afterId };
  });
}

function withSyncAfter(state: State, request: OpenRequest, problem: Problem | undefined): State {
  const { result, join, stop } = request;
  if ((problem?.source === 'connection' && !problem.isHeld) || (join && !result && !stop)) {
    // A turn that can be loaded but not streamed would otherwise be joined in a loop.
    const isFirst = state.failures === 0 && !problem;
    const sync: Sync = isFirst ? { kind: 'unsure' } : { kind: 'waiting', reason: 'failed' };
    return { ...state, sync, failures: state.failures + 1 };
  }
  const isChatServer = isOnChatServer(state);
  // Genkit's own route forgets the state that a stopped or failed answer streamed.
  const isTakenBack = !isChatServer && !result?.isAnswered && request.hasChangedAgentState;
  const isUnknown = isChatServer && !result;
  const lags = request.screen === 'lagging' || request.screen === 'behind';
  // That route stores a turn only with its result.
  const mayBeStored = result !== undefined || (isChatServer && !isRefusalOfEntries(problem));
  if (problem?.isHeld || isTakenBack || (mayBeStored && (isUnknown || lags))) {
    return { ...doubted(state), failures: 0 };
  }
  const known = { ...state.known, messages: state.confirmed, revision: result?.revision };
  const ended = { ...state, failures: 0, known: result && request.screen === 'exact' ? known : state.known };
  // A chat gets its entry and its title with its first question.
  return isChatServer && result && !state.known.messages.some(isQuestion) ? doubted(ended) : ended;
}
