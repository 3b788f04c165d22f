import type { ChatState } from '../../../formats/chat-record';
import type { AgentInput, Message } from '../../../genkit/protocol';
import type { StoredTurn } from '../../../history/stored-turns';
import { isRestoredId } from '../../../history/ui-messages';
import { isEqualJson } from '../../../util/json';
import { badRequest } from '../errors';
import type { ChatAgent } from '../run/chat-agent';
import { Draft } from '../run/draft';
import type { ChatSnapshot } from '../store/snapshots';
import type { StoredChat } from '../store/stored-chat';
import { isRunning, lastSummaryOf, turnOf, withSummary } from '../store/stored-turn';
import { findTurnAsking, turnsOf, withoutSystem } from './chat-turns';
import { answerCalls, areStoredIn, skipCalls, waitingMessageOf } from './open-calls';
import { rewind } from './rewind';
import { type AskRequest, type TurnRequest, toStoredQuestion } from './turn-request';

/** A turn that is ready to be stored and run. */
export interface TurnPlan {
  /** The chat's state at the turn's first moment. */
  state: ChatState;
  /** The messages before the turn's own output. For a resume they end in the message whose calls it answers. */
  history: Message[];
  startsAt: number;
  answerId: string;
  questionId?: string;
  /** What to run the agent with. Unset if the request only closes calls. */
  input: AgentInput | undefined;
  hasFailedBefore: boolean;
}

/** What the chat was like when the request got its turn. */
interface Base {
  state: ChatState;
  snapshotId: string | undefined;
  history: Message[];
  turns: StoredTurn[];
  latest: ChatSnapshot | undefined;
}

/**
 * Decides what a request does to the stored chat. `behind`: the chat has moved on, so it does nothing.
 * `answered`: the latest turn is the answer that it asks for.
 */
export async function planTurn(
  chat: StoredChat,
  agent: ChatAgent,
  latest: ChatSnapshot | undefined,
  request: TurnRequest,
): Promise<TurnPlan | 'behind' | 'answered'> {
  if (isRunning(latest)) {
    return 'behind';
  }
  const { state, snapshotId } = await chat.stateAfter(latest);
  const history = state.messages ?? [];
  const base = { state, snapshotId, history, turns: turnsOf(history), latest };
  if (request.kind === 'ask') {
    return planAsk(chat, base, request);
  }
  if (!latest && !request.intent && request.kind === 'go-on') {
    throw badRequest('The request has neither a message nor a resume.');
  }
  if (!seesLastAnswer(base, request)) {
    return 'behind';
  }
  if (request.kind === 'go-on' || isRetryByAnswers(base, request)) {
    return planGoOn(base);
  }
  const shown = await agent.transformState({ ...state, messages: withoutSystem(history) }, chat.options);
  return planAnswers(base, request, shown.messages?.at(-1));
}

function seesLastAnswer({ turns }: Base, { intent }: TurnRequest): boolean {
  const seenId = intent?.lastAnswer?.id;
  return seenId === undefined || isRestoredId(seenId) || seenId === turns.at(-1)?.answerId;
}

/** After a failure, the transport's first release retries by sending the results on its screen again. */
function isRetryByAnswers({ history, turns, latest }: Base, { intent, answers }: TurnRequest): boolean {
  return !intent && latest?.finishReason === 'failed' && areStoredIn(history.slice(turns.at(-1)?.start), answers);
}

function planAnswers(base: Base, { answers }: TurnRequest, shown: Message | undefined): TurnPlan | 'behind' {
  const waiting = waitingMessageOf(base.history);
  const closed = waiting && answerCalls(waiting, answers, shown);
  if (!closed) {
    return 'behind';
  }
  const { message, responses: respond, restarts: restart } = closed;
  return planOf(base, base.history.with(-1, message), { input: { resume: { respond, restart } } });
}

function planGoOn(base: Base): TurnPlan | 'behind' {
  const last = base.turns.at(-1);
  const { stopped, error, ...summary } = lastSummaryOf(base.history);
  const isCutShort = last?.replies.length === 0 || stopped || error;
  return isCutShort ? planOf(base, withSummary(base.history, summary), { input: {} }) : 'behind';
}

async function planAsk(chat: StoredChat, base: Base, request: AskRequest): Promise<TurnPlan | 'behind' | 'answered'> {
  const { history, turns, latest } = base;
  const last = request.questions.at(-1);
  const asked = last && findTurnAsking(history, turns, last.id);
  if (!last || !asked) {
    return planNewQuestions(base, request);
  }

  if (!isRedo(request, asked)) {
    if (asked !== turns.at(-1)) {
      return 'behind';
    }
    const lacksAnswer = asked.replies.length > 0 && request.intent !== undefined;
    if (!lacksAnswer) {
      return planGoOn(base);
    }
    return turnOf(latest)?.questionId === last.id ? 'answered' : 'behind';
  }
  // This very redo has been stored before.
  if (asked.answerId === request.answerId) {
    return 'behind';
  }

  const rewound = await rewind(chat, base, asked, request.answerId);
  const position = asked.questions.findIndex(({ id }) => id === last.id);
  const sentWithIt = position > 0 ? asked.questions.slice(0, position) : [];
  const again = { ...request, questions: [...sentWithIt, last], greeting: asked.stamp?.greeting ?? request.greeting };
  return withQuestions({ ...base, ...rewound, history: rewound.state.messages ?? [] }, again);
}

function isRedo({ intent, questions, answerId }: AskRequest, asked: StoredTurn): boolean {
  if (!intent) {
    return answerId !== asked.answerId;
  }
  if (intent.action !== 'edit-or-retry') {
    return intent.action === 'regenerate';
  }
  const isUnchanged = isEqualJson(questions.at(-1)?.parts, asked.questions.at(-1)?.parts);
  return !isUnchanged || asked.replies.length > 0;
}

/** Earlier questions travel along with a new one in case they never arrived. */
function planNewQuestions(base: Base, request: AskRequest): TurnPlan | 'behind' {
  const { intent } = request;
  const isDeleted = !base.latest && intent?.lastAnswer !== undefined;
  if (isDeleted && intent?.action === 'regenerate') {
    return 'behind';
  }
  // One that had arrived and is not here has been deleted, and comes back only if the user sends it anew.
  const sentNow = intent?.action === 'regenerate' ? undefined : request.questions.at(-1)?.id;
  const openingIds = intent?.openingIds?.filter((id) => id !== sentNow) ?? [];
  const storedIds = base.turns.flatMap(({ questions }) => questions.map(({ id }) => id));
  const arrivedIds = new Set([...storedIds, ...openingIds]);
  const questions = request.questions.slice(isDeleted ? -1 : 0).filter(({ id }) => !arrivedIds.has(id));
  const onlyClosesCalls = request.questions.length === 0 && waitingMessageOf(base.history) !== undefined;
  if (questions.length === 0 && !onlyClosesCalls) {
    return 'behind';
  }
  return withQuestions(base, { ...request, questions });
}

function withQuestions(base: Base, request: AskRequest): TurnPlan {
  const { questions, answerId } = request;
  const waiting = waitingMessageOf(base.history);
  const answers = seesLastAnswer(base, request) ? request.answers : undefined;
  const earlier = waiting ? [...base.history.slice(0, -1), ...skipCalls(waiting, answers)] : base.history;
  const asked = questions.map((question, index) =>
    toStoredQuestion({
      questions: [question],
      answerId: index === questions.length - 1 ? answerId : `${answerId}-${index}`,
      base: base.snapshotId,
      greeting: earlier.length + index === 0 ? request.greeting : undefined,
    }),
  );
  const message = asked.at(-1);
  return planOf(base, [...earlier, ...asked], {
    input: message && { message },
    answerId,
    questionId: questions.at(-1)?.id,
  });
}

function planOf(
  base: Base,
  history: Message[],
  fields: Pick<TurnPlan, 'input' | 'questionId'> & { answerId?: string },
): TurnPlan {
  const { input, answerId = base.turns.at(-1)?.answerId ?? '' } = fields;
  const messages = new Draft(history, input?.resume).messages();
  const hasFailedBefore = base.latest?.finishReason === 'failed';
  return {
    ...fields,
    state: { ...base.state, messages },
    history,
    startsAt: history.length,
    answerId,
    hasFailedBefore,
  };
}
