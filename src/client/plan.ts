import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import type { TurnIntent } from '../formats/chat-wire';
import { type RefusedQuestion, readRefusalMark, withoutRefusalMark } from '../formats/refusal';
import type { TurnRecord } from '../formats/turn-record';
import { GenkitChatError } from '../genkit/errors';
import { recordOfContinuation } from '../history/continuation';
import { type Ask, type NextTurn, requireNextTurn } from '../history/next-turn';
import { findLastAnswerOrQuestion, isQuestion, listToolCallIds, withoutFiles } from '../history/ui-messages';
import { isEqualJson } from '../util/json';
import { randomId } from '../util/random-id';

/** What serves the agent, as far as the answers on the screen tell. */
export type ServerKind = 'chat-server' | 'with-store' | 'without-store';

/** All that follows from the screen, before any request is made. */
export interface Plan {
  next: NextTurn;
  record: TurnRecord;
  intent: TurnIntent;
  /** Whether the SDK writes the turn's chunks into an empty message, and not into one on the screen. */
  startsEmpty: boolean;
  server: ServerKind | undefined;
}

interface SendRequest {
  messages: UIMessage[];
  trigger: string;
  messageId: string | undefined;
}

/** What `storage` holds about earlier turns that failed. */
interface EarlierFailures {
  refused: RefusedQuestion[];
  undelivered: TurnRecord | undefined;
}

export function planTurn(request: SendRequest, { refused, undelivered }: EarlierFailures): Plan {
  const plan = planFromScreen(request, refused);
  if (!undelivered?.requestId || plan.intent.action === 'regenerate' || !isSameTurn(plan.record, undelivered)) {
    return plan;
  }
  // The first request may have arrived after all. Under the same id, the chat server joins it.
  const { requestId, answerId } = undelivered;
  return { ...plan, intent: { ...plan.intent, requestId }, record: { ...plan.record, requestId, answerId } };
}

function isSameTurn(a: TurnRecord, b: TurnRecord): boolean {
  return isEqualJson([a.questions, a.continued?.parts], [b.questions, b.continued?.parts]);
}

function planFromScreen({ messages: screen, trigger, messageId }: SendRequest, refused: RefusedQuestion[]): Plan {
  const isRegenerate = trigger === 'regenerate-message';
  const named = screen.find(({ id }) => id === messageId) ?? screen.at(-1);
  const target = !isRegenerate && named?.role === 'assistant' ? named : undefined;
  if (target && target !== findLastAnswerOrQuestion(screen)) {
    throw new GenkitChatError('FAILED_PRECONDITION', 'A later message has skipped this call.');
  }

  const messages = isRegenerate ? screen.slice(0, screen.findLastIndex(isQuestion) + 1) : screen;
  const next = requireNextTurn(messages);
  const namesQuestion = messageId !== undefined && named?.role === 'user';
  const sendAction = namesQuestion ? 'edit-or-retry' : 'send';
  const intent: TurnIntent = {
    requestId: randomId(),
    action: isRegenerate ? 'regenerate' : sendAction,
    lastAnswer: lastAnswerOf(next),
  };
  const common = {
    v: 1,
    requestId: intent.requestId,
    takenIds: listToolCallIds(screen),
    knownArtifacts: messages.flatMap((message) => readAnswerMetadata(message).artifacts ?? []),
  } as const;
  const shared = { intent, startsEmpty: !target, server: findServerKind(messages) };

  if (next.kind !== 'ask') {
    const record = { ...common, answerId: next.answer.id, questions: [], isRedo: true, ...recordOfContinuation(next) };
    return { ...shared, next, record };
  }
  const typedPast = next.skipped.length > 0 ? next.earlier.slice(-1) : [];
  const wasSentBefore = isRegenerate || messageId !== undefined || target !== undefined || next.questions.length > 1;
  const questions = [...typedPast, ...next.questions];
  const record = { ...common, answerId: target?.id ?? randomId(), questions, isRedo: wasSentBefore, resumed: [] };
  return { ...shared, next: withoutRefused(next, refused), record };
}

function lastAnswerOf(next: NextTurn): TurnIntent['lastAnswer'] {
  const answer = next.kind === 'ask' ? next.earlier.at(-1) : next.answer;
  const snapshotId = answer && readAnswerMetadata(answer).snapshotId;
  return snapshotId ? { id: answer.id, snapshotId } : undefined;
}

export function findServerKind(messages: UIMessage[]): ServerKind | undefined {
  const latest = messages.map(readAnswerMetadata).findLast(({ snapshotId, change }) => snapshotId ?? change);
  if (!latest) {
    return undefined;
  }
  if (latest.chatServer) {
    return 'chat-server';
  }
  return latest.snapshotId ? 'with-store' : 'without-store';
}

/** The last question is what the user asks for now, so it always goes as it is. */
function withoutRefused(ask: Ask, refused: RefusedQuestion[]): Ask {
  const questions = ask.questions.flatMap((marked) => {
    const question = withoutRefusalMark(marked);
    const refusal = readRefusalMark(marked) ?? refused.findLast(({ id }) => id === marked.id)?.refused;
    if (!refusal || marked === ask.questions.at(-1)) {
      return question;
    }
    return refusal === 'files' ? withoutFiles(question) : [];
  });
  return { ...ask, questions };
}
