// What a command does to a chat. Nothing here reads or writes the store.

import { type ChatState, type Fork, readForks } from '../../formats/chat-record';
import type { Answer, Ask, Command, Redo } from '../../formats/command';
import { readStamp, withStamp } from '../../formats/stamp';
import type { AgentInput, Message } from '../../genkit/protocol';
import type { StoredTurn } from '../../history/stored-turns';
import { isRestoredId } from '../../history/ui-messages';
import { isEqualJson } from '../../util/json';
import { type Job, RERUN_MS } from '../agent/job';
import { badRequest, chatIsDeleted, publicError } from '../errors';
import type { CallDecision } from '../options';
import type { Head } from '../store';
import { lastReportIn, withReport } from '../stored-answer';
import { originOf, turnOf } from './heads';
import { answerCalls, areAnsweredIn, findWaitingMessage, reopenCalls, skipCalls, toDecisions } from './open-calls';
import { findTurnAsking, toStoredQuestion, withAuthorKept } from './questions';

/** A chat that no turn holds, as a command finds it. */
export interface Situation {
  latest: Head | undefined;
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

export function decide(chat: Situation, command: Command): Decision {
  if (command.kind === 'ask' || command.kind === 'redo') {
    return decideOnQuestions(chat, command);
  }
  if (!chat.latest) {
    throw command.seen.answerId ? chatIsDeleted() : badRequest('The chat is new, so the request needs a message.');
  }
  if (!seesLastAnswer(chat, command)) {
    return 'behind';
  }
  return command.kind === 'continue' || repeatsFailedAnswer(chat, command) ? goOn(chat) : resume(chat, command);
}

/** The stored turn that a command goes back to, if it does. */
export function findRedoneTurn(chat: Situation, command: Command): StoredTurn | undefined {
  const asked = command.kind === 'redo' ? findAskedTurn(chat, command) : undefined;
  if (command.kind !== 'redo' || !command.mayBeRetry || !asked) {
    return asked;
  }
  const isUnchanged = isEqualJson(command.questions.at(-1)?.parts, asked.questions.at(-1)?.parts);
  return isUnchanged && asked.replies.length === 0 ? undefined : asked;
}

function findAskedTurn(chat: Situation, { questions }: Ask | Redo): StoredTurn | undefined {
  const last = questions.at(-1);
  return last && findTurnAsking(chat, last.id);
}

function seesLastAnswer({ turns, history, latest }: Situation, { seen: { answerId, snapshotId } }: Command): boolean {
  // A tool that has asked again is in the same answer. Approving its $5 must not approve its $500.
  if (findWaitingMessage(history)?.content.some((part) => readStamp(part).isAskedAgain)) {
    return snapshotId === (latest && originOf(latest).snapshotId);
  }
  return answerId === undefined || isRestoredId(answerId) || answerId === turns.at(-1)?.answerId;
}

/** Genkit's own client has no `continue`. It retries by sending the same answers again. */
function repeatsFailedAnswer({ history, turns, latest }: Situation, { isOneOff, answers }: Answer): boolean {
  return (
    Boolean(isOneOff) && latest?.finishReason === 'failed' && areAnsweredIn(history.slice(turns.at(-1)?.start), answers)
  );
}

function resume(chat: Situation, { answers }: Answer): Decision {
  const waiting = findWaitingMessage(chat.history);
  const closed = waiting && answerCalls(waiting, answers, chat.shownCalls);
  if (!waiting || !closed) {
    return 'behind';
  }
  const plan = toPlan(chat, chat.history.with(-1, closed.message), { resume: closed.resume });
  return { ...plan, decisions: toDecisions(waiting, answers) };
}

function goOn(chat: Situation): Decision {
  const { stopped, steered, error, errorReason: _, finishReason, ...report } = lastReportIn(chat.history);
  const isCutShort =
    chat.turns.at(-1)?.replies.length === 0 || stopped || steered || error || finishReason === 'length';
  const history = withReport(chat.history, report);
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
  // The question that is being asked is never cut, whatever mark it has.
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
    return redone.answerId === command.answerId ? 'behind' : redo(chat, command, redone);
  }
  const asked = findAskedTurn(chat, command);
  if (!asked) {
    return askNewQuestions(chat, command);
  }
  if (asked !== chat.turns.at(-1)) {
    return 'behind';
  }
  if (asked.replies.length === 0) {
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
  const { answerId, questionIds = [] } = command.seen;
  const isRegenerate = command.kind === 'redo' && !command.mayBeRetry;
  const isDeleted = !chat.latest && answerId !== undefined;
  if (isDeleted && isRegenerate) {
    throw chatIsDeleted();
  }
  // One that had arrived and is not here has been deleted, and comes back only if the user sends it anew.
  const sentNow = isRegenerate ? undefined : command.questions.at(-1)?.id;
  const arrivedIds = new Set([
    ...chat.turns.flatMap(({ questions }) => questions.map(({ id }) => id)),
    ...questionIds.filter((id) => id !== sentNow),
  ]);
  const questions = command.questions.slice(isDeleted ? -1 : 0).filter(({ id }) => !arrivedIds.has(id));
  return questions.length > 0 ? ask(chat, { ...command, questions }) : 'behind';
}

function ask(chat: Situation, command: Ask | Redo): Plan {
  const { questions, answerId } = command;
  const waiting = findWaitingMessage(chat.history);
  if (waiting && command.kind === 'ask' && command.leavesCallsOpen) {
    const text = 'The chat waits for the user to answer a call. Try again later, or pass skipOpenCalls: true.';
    throw publicError('ABORTED', text, { reason: 'waiting' });
  }
  const answers = seesLastAnswer(chat, command) ? command.answers : [];
  const earlier = waiting ? [...chat.history.slice(0, -1), ...skipCalls(waiting, answers)] : chat.history;
  const asked = questions.map((question, index) =>
    toStoredQuestion({
      questions: [question],
      answerId: index === questions.length - 1 ? answerId : `${answerId}-${index}`,
      base: chat.snapshotId,
      greeting: chat.offset + earlier.length + index === 0 ? command.greeting : undefined,
    }),
  );
  return {
    ...toPlan(chat, [...earlier, ...asked], { message: asked.at(-1) }),
    asked,
    decisions: waiting ? toDecisions(waiting, answers) : [],
    answerId,
    questionId: questions.at(-1)?.id,
  };
}

function toPlan({ state, turns, offset }: Situation, messages: Message[], input: AgentInput): Plan {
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
  const answered = turns.find(({ start, replies }) => start >= redoneStart && replies.length > 0);
  // What has no answer at all is no version. One that has been a version keeps its name.
  const leftAnswerId = answered && (versions[index]?.answerId ?? answered.answerId);
  const left = leftAnswerId ? [{ answerId: leftAnswerId, snapshotId: latest?.snapshotId }] : [];
  const others = versions.toSpliced(index, 1, ...left);
  const fork = others.length > 0 ? [{ at, index: others.length, versions: [...others, { answerId }] }] : [];
  const kept = [...forks.filter((earlier) => earlier.at < at), ...fork];
  return kept.length > 0 ? kept : undefined;
}
