// What a command does to a chat. Nothing here reads or writes the store.

import { type ChatState, type Fork, readForks } from '../../formats/chat-record';
import { hasSeenTurnOf } from '../../formats/ids';
import { readStamp, withStamp } from '../../formats/stamp';
import type { AgentInput, Message } from '../../genkit/protocol';
import type { StoredTurn } from '../../history/stored-turns';
import { isRestoredId } from '../../history/ui-messages';
import { isEqualJson } from '../../util/json';
import { type Job, RERUN_MS } from '../agent/job';
import { badRequest } from '../errors';
import type { CallDecision } from '../options';
import type { Head } from '../store';
import { lastReportIn, withReport } from '../stored-answer';
import type { Ask, Redo, TurnCommand } from './command';
import { turnOf } from './heads';
import { answerCalls, areStoredIn, decisionsOn, findWaitingMessage, reopenCalls, skipCalls } from './open-calls';
import { findTurnAsking, toStoredQuestion, withAuthorKept } from './questions';

/** A chat that no turn holds, as a command finds it. */
export interface Situation {
  latest: Head | undefined;
  revision: string;
  /** The state that the chat goes on from, and the snapshot that has it. */
  state: ChatState;
  snapshotId: string | undefined;
  /** The messages that prompts are made of, and how many come before them. The turns' positions count from there. */
  history: Message[];
  offset: number;
  turns: StoredTurn[];
  /** For an answer to calls: their message as `clientTransform` showed it. */
  shownCalls?: Message;
  /** For a redo: the chat before the turn that it redoes. */
  past?: Past;
}

/** A turn that is ready to be stored and run. */
export interface Plan extends Job {
  answerId: string;
  questionId?: string;
  /** The questions that it adds to the chat. */
  asked: Message[];
  decisions: CallDecision[];
}

/** `behind`: the chat has moved on, so the command does nothing. `answered`: the latest turn is what it asks for. */
type Decision = Plan | 'behind' | 'answered';

export function decide(chat: Situation, command: TurnCommand): Decision {
  if (command.kind === 'ask' || command.kind === 'redo') {
    return decideOnQuestions(chat, command);
  }
  if (command.kind === 'go-on' && !chat.latest && !command.lastAnswerId) {
    throw badRequest('The request has neither a message nor a resume.');
  }
  if (!seesLastAnswer(chat, command)) {
    return 'behind';
  }
  return command.kind === 'go-on' || isRetryByAnswers(chat, command) ? goOn(chat) : resume(chat, command);
}

/** The stored turn that a command goes back to, if it does. */
export function findRedoneTurn(chat: Situation, command: TurnCommand): StoredTurn | undefined {
  const asked = command.kind === 'redo' ? findAskedTurn(chat, command) : undefined;
  return asked && command.kind === 'redo' && goesBack(command, asked) ? asked : undefined;
}

function findAskedTurn(chat: Situation, { questions }: Ask | Redo): StoredTurn | undefined {
  const last = questions.at(-1);
  return last && findTurnAsking(chat, last.id);
}

function goesBack(command: Redo, asked: StoredTurn): boolean {
  switch (command.goesBack) {
    case 'always':
      return true;
    case 'if-answer-is-new':
      return command.answerId !== asked.answerId;
    case 'if-changed-or-answered':
      return asked.replies.length > 0 || !isEqualJson(command.questions.at(-1)?.parts, asked.questions.at(-1)?.parts);
  }
}

function seesLastAnswer(
  { turns, history, latest }: Situation,
  { lastAnswerId: id, seenSnapshotId }: TurnCommand,
): boolean {
  // A tool that has asked again is in the same answer. Approving its $5 must not approve its $500.
  if (findWaitingMessage(history)?.content.some((part) => readStamp(part).isAskedAgain)) {
    return seenSnapshotId === latest?.snapshotId;
  }
  return id === undefined || isRestoredId(id) || id === turns.at(-1)?.answerId;
}

/** A client that retries by repeating sends the results on its screen again. */
function isRetryByAnswers({ history, turns, latest }: Situation, { retriesBy, answers }: TurnCommand): boolean {
  const mayBeRetry = retriesBy === 'repeating' && latest?.finishReason === 'failed';
  return mayBeRetry && areStoredIn(history.slice(turns.at(-1)?.start), answers);
}

function resume(chat: Situation, { answers }: TurnCommand): Decision {
  const waiting = findWaitingMessage(chat.history);
  const closed = waiting && answerCalls(waiting, answers, chat.shownCalls);
  if (!waiting || !closed) {
    return 'behind';
  }
  const { message, responses: respond, restarts: restart } = closed;
  const plan = toPlan(chat, chat.history.with(-1, message), { resume: { respond, restart } });
  return { ...plan, decisions: decisionsOn(waiting, answers) };
}

function goOn(chat: Situation): Decision {
  const { stopped, error, finishReason, ...summary } = lastReportIn(chat.history);
  const isCutShort = chat.turns.at(-1)?.replies.length === 0 || stopped || error || finishReason === 'length';
  const history = withReport(chat.history, summary);
  const last = history.at(-1);
  if (!isCutShort || !last) {
    return 'behind';
  }
  const { readAt: now = 0, updatedAt = '' } = chat.latest ?? {};
  const reopened =
    now - Date.parse(updatedAt) < RERUN_MS ? reopenCalls(history, { now, runsUnstarted: false }) : undefined;
  if (reopened) {
    const { messages, input, mayHaveRun = [] } = reopened;
    // Whoever runs an approved call again approves it again.
    const decisions = mayHaveRun
      .filter((call) => readStamp(call).resumed !== undefined)
      .map(
        ({ toolRequest }): CallDecision => ({ toolName: toolRequest.name, input: toolRequest.input, kind: 'approve' }),
      );
    return { ...toPlan(chat, messages, input), mayHaveRun, decisions, isRerun: true };
  }
  // Release 0.2 may have marked the question as refused, and the one that is being asked is never cut.
  const unmarked = last.role === 'user' && readStamp(last).refused ? withStamp(last, { refused: undefined }) : last;
  return toPlan(
    chat,
    history.with(-1, last.role === 'model' ? withStamp(last, { wasAskedToGoOn: true }) : unmarked),
    {},
  );
}

function decideOnQuestions(chat: Situation, command: Ask | Redo): Decision {
  const redone = findRedoneTurn(chat, command);
  if (redone) {
    // With the same answer, this very redo has been stored before.
    const isRepeated = redone.answerId === command.answerId;
    const wouldHideUnseen = command.seenRevision !== undefined && !hasSeenTurnOf(command.seenRevision, chat.revision);
    return isRepeated || wouldHideUnseen ? 'behind' : redo(chat, command, redone);
  }
  const asked = findAskedTurn(chat, command);
  if (!asked) {
    return askNewQuestions(chat, command);
  }
  if (asked !== chat.turns.at(-1)) {
    return 'behind';
  }
  if (asked.replies.length === 0 || command.retriesBy === 'repeating') {
    return goOn(chat);
  }
  return turnOf(chat.latest)?.questionId === command.questions.at(-1)?.id ? 'answered' : 'behind';
}

function redo(chat: Situation, command: Ask | Redo, redone: StoredTurn): Plan {
  const last = command.questions.slice(-1);
  const position = redone.questions.findIndex(({ id }) => id === last[0]?.id);
  const questions = [
    ...redone.questions.slice(0, Math.max(position, 0)),
    ...last.map((each) => withAuthorKept(each, redone.questions[position])),
  ];
  const greeting = redone.stamp?.greeting ?? command.greeting;
  return ask({ ...chat, ...rewind(chat, redone, command.answerId) }, { ...command, questions, greeting });
}

/** Earlier questions travel along with a new one in case they never arrived. */
function askNewQuestions(chat: Situation, command: Ask | Redo): Decision {
  const isRegenerate = command.kind === 'redo' && command.goesBack === 'always';
  const isDeleted = !chat.latest && command.lastAnswerId !== undefined;
  if (isDeleted && isRegenerate) {
    return 'behind';
  }
  // One that had arrived and is not here has been deleted, and comes back only if the user sends it anew.
  const sentNow = isRegenerate ? undefined : command.questions.at(-1)?.id;
  const arrivedIds = new Set([
    ...chat.turns.flatMap(({ questions }) => questions.map(({ id }) => id)),
    ...command.storedIds.filter((id) => id !== sentNow),
  ]);
  const questions = command.questions.slice(isDeleted ? -1 : 0).filter(({ id }) => !arrivedIds.has(id));
  const onlyClosesCalls = command.questions.length === 0 && findWaitingMessage(chat.history) !== undefined;
  return questions.length > 0 || onlyClosesCalls ? ask(chat, { ...command, questions }) : 'behind';
}

function ask(chat: Situation, command: Ask | Redo): Plan {
  const { questions, answerId } = command;
  const waiting = findWaitingMessage(chat.history);
  const answers = seesLastAnswer(chat, command) ? command.answers : undefined;
  const earlier = waiting ? [...chat.history.slice(0, -1), ...skipCalls(waiting, answers)] : chat.history;
  const asked = questions.map((question, index) =>
    toStoredQuestion({
      questions: [question],
      answerId: index === questions.length - 1 ? answerId : `${answerId}-${index}`,
      base: chat.snapshotId,
      greeting: chat.offset + earlier.length + index === 0 ? command.greeting : undefined,
    }),
  );
  const message = asked.at(-1);
  return {
    ...toPlan(chat, [...earlier, ...asked], message && { message }),
    asked,
    decisions: waiting ? decisionsOn(waiting, { respond: answers?.respond }) : [],
    answerId,
    questionId: questions.at(-1)?.id,
  };
}

function toPlan({ state, turns, offset }: Situation, messages: Message[], input: AgentInput | undefined): Plan {
  return {
    state: { ...state, messages },
    offset,
    input,
    asked: [],
    decisions: [],
    answerId: turns.at(-1)?.answerId ?? '',
  };
}

/** What the store knows of a chat before one of its turns. */
interface Past {
  /** Unset before the first turn, and if the store has pruned that snapshot. */
  snapshot: { snapshotId: string; state: ChatState } | undefined;
  keepsVersions: boolean;
}

interface Present {
  latest: { snapshotId: string } | undefined;
  state: ChatState;
  history: Message[];
  offset: number;
  turns: StoredTurn[];
  past?: Past;
}

/** The chat as it was before a turn, with what came after kept as a version. */
function rewind(
  present: Present,
  turn: StoredTurn,
  answerId: string,
): { state: ChatState; history: Message[]; snapshotId: string | undefined } {
  const { snapshot, keepsVersions } = present.past ?? {};
  const isFirstAnswer =
    present.offset === 0 && !present.turns.some(({ start, replies }) => start < turn.start && replies.length > 0);
  // If that snapshot was pruned, the state stays as it is.
  const { custom, artifacts } = snapshot?.state ?? (isFirstAnswer ? {} : present.state);
  const genkitChatForks = keepsVersions ? forksAfterRedo(present, turn.start, answerId) : undefined;
  return {
    state: { ...present.state, custom, artifacts, genkitChatForks },
    history: present.history.slice(0, turn.start),
    snapshotId: snapshot?.snapshotId,
  };
}

function forksAfterRedo(
  { state, turns, latest, offset }: Present,
  redoneStart: number,
  answerId: string,
): Fork[] | undefined {
  const at = offset + redoneStart;
  const forks = readForks(state);
  const { index, versions } = forks.find((fork) => fork.at === at) ?? { index: 0, versions: [] };
  // A question that got no answer is no version.
  const leftAnswerId = turns.find(({ start, replies }) => start >= redoneStart && replies.length > 0)?.answerId;
  const left = leftAnswerId ? [{ answerId: leftAnswerId, snapshotId: latest?.snapshotId }] : [];
  const others = versions.toSpliced(index, 1, ...left);
  const fork = others.length > 0 ? [{ at, index: others.length, versions: [...others, { answerId }] }] : [];
  const kept = [...forks.filter((earlier) => earlier.at < at), ...fork];
  return kept.length > 0 ? kept : undefined;
}
