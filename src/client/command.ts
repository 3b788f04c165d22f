// From the SDK's request to a command. The hook brings its own, and plain `useChat` has only the screen to go by.

import type { UIMessage } from 'ai';
import { type AnswerMetadata, readAnswerMetadata, withoutMarks } from '../formats/answer-metadata';
import { type Command, type CommandIds, isRerun, type NamedAnswer, newCommandIds } from '../formats/command';
import type { RefusedQuestion } from '../formats/refusal';
import type { TurnRecord } from '../formats/turn-record';
import { GenkitChatError } from '../genkit/errors';
import { type OpenCall, toVerdict } from '../history/call-answers';
import { recordOfContinuation } from '../history/continuation';
import { type NextTurn, type OpenQuestions, requireNextTurn } from '../history/next-turn';
import {
  findLastAnswerOrQuestion,
  findUnstoredGreeting,
  isQuestion,
  listToolCallIds,
  withoutFiles,
} from '../history/ui-messages';
import { identityOf, requestOf } from '../history/ui-parts';
import { isEqualJson } from '../util/json';
import { HOOK, type Linked } from './hook-link';
import type { ChatStorage } from './storage';

/** What serves the agent, as far as the answers on the screen tell. */
type ServerKind = 'chat-server' | 'with-store' | 'without-store';

/** A turn that is ready to be sent. */
export interface Outgoing {
  command: Command;
  /** The chat as Genkit's own route has to be told of it, since that keeps no question without its answer. */
  next: NextTurn;
  record: TurnRecord;
  /** Whether the SDK writes the turn's chunks into an empty message, and not into one on the screen. */
  startsEmpty: boolean;
  server: ServerKind | undefined;
}

interface SdkRequest extends Linked {
  messages: UIMessage[];
  trigger: string;
  messageId: string | undefined;
}

export function prepareTurn(request: SdkRequest, storage: ChatStorage): Outgoing {
  const { trigger, messageId, [HOOK]: link } = request;
  const screen = link?.messages ?? request.messages;
  const isRegenerate = trigger === 'regenerate-message';
  const named = request.messages.find(({ id }) => id === messageId) ?? request.messages.at(-1);
  const target = !isRegenerate && named?.role === 'assistant' ? named : undefined;
  if (target && target.id !== findLastAnswerOrQuestion(screen)?.id) {
    throw new GenkitChatError('FAILED_PRECONDITION', 'A later message has skipped this call.');
  }

  const messages = isRegenerate ? screen.slice(0, screen.findLastIndex(isQuestion) + 1) : screen;
  const shown = requireNextTurn(messages);
  const next = shown.kind === 'ask' ? withoutRefused(shown, storage.readRefusals()) : shown;
  const content = toRecordContent(shown);
  const command =
    link?.command ??
    commandFromScreen(next, {
      isRegenerate,
      namesQuestion: messageId !== undefined && named?.role === 'user',
      ids: findEarlierIds(isRegenerate ? undefined : storage.readTurn(), content) ?? {
        ...newCommandIds(),
        ...(target && { answerId: target.id }),
      },
    });
  const isFirstTime = command.kind === 'ask' && shown.kind === 'ask' && shown.questions.length === 1;
  const record: TurnRecord = {
    v: 1,
    requestId: command.requestId,
    answerId: command.answerId,
    isRedo: !isFirstTime || target !== undefined || Boolean(link?.wasSent),
    user: storage.lastUser,
    takenIds: listToolCallIds(screen),
    knownArtifacts: messages.flatMap((message) => readAnswerMetadata(message).artifacts ?? []),
    ...content,
  };
  const server = link?.isChatServer ? 'chat-server' : findServerKind(messages);
  return { command, next, record, startsEmpty: !target, server };
}

/** The SDK says that a message is regenerated. It names a question for an edit, but also for `sendMessage()` after one. */
function commandFromScreen(
  next: NextTurn,
  { isRegenerate, namesQuestion, ids }: { isRegenerate: boolean; namesQuestion: boolean; ids: CommandIds },
): Command {
  const command = toCommand(next, ids);
  return command.kind === 'ask' && (isRegenerate || namesQuestion)
    ? { ...command, kind: 'redo', mayBeRetry: !isRegenerate, isEdit: !isRegenerate }
    : command;
}

/** The command that takes a chat on from where it stands. */
export function toCommand(next: NextTurn, { requestId, answerId }: CommandIds): Command {
  const last = next.kind === 'ask' ? next.earlier.at(-1) : next.answer;
  const snapshotId = last && readAnswerMetadata(last).snapshotId;
  const seen = snapshotId ? { answerId: last.id, snapshotId } : {};
  if (next.kind === 'ask') {
    const { earlier, questions, skipped } = next;
    const answers = nameAnswers(skipped.map((call) => ({ ...call, answer: toVerdict(call.answer) })));
    return { kind: 'ask', requestId, answerId, seen, questions, answers, greeting: findUnstoredGreeting(earlier) };
  }
  const common = { requestId, answerId: next.answer.id, seen };
  return next.kind === 'answer'
    ? { ...common, kind: 'answer', answers: nameAnswers(next.calls) }
    : { ...common, kind: 'continue' };
}

function nameAnswers(calls: OpenCall[]): NamedAnswer[] {
  return calls.flatMap(({ part, answer, interrupted }) =>
    answer && interrupted ? { ...(isRerun(answer) ? requestOf(part) : identityOf(part)), ...answer } : [],
  );
}

type RecordContent = Pick<TurnRecord, 'questions' | 'continued' | 'resumed'>;

function toRecordContent(next: NextTurn): RecordContent {
  if (next.kind !== 'ask') {
    return { questions: [], ...recordOfContinuation(next) };
  }
  const typedPast = next.skipped.length > 0 ? next.earlier.slice(-1) : [];
  return { questions: [...typedPast, ...next.questions], resumed: [] };
}

/** A request that failed may have arrived after all. Under the same id, the chat server joins its turn. */
function findEarlierIds(failed: TurnRecord | undefined, content: RecordContent): CommandIds | undefined {
  const asked = ({ questions, continued }: RecordContent) => [questions, continued?.parts];
  return failed?.requestId && !failed.isFollowed && isEqualJson(asked(failed), asked(content))
    ? { requestId: failed.requestId, answerId: failed.answerId }
    : undefined;
}

export function findServerKind(messages: UIMessage[]): ServerKind | undefined {
  const tells = ({ snapshotId, change }: AnswerMetadata) => snapshotId ?? change;
  const latest = messages.findLast((message) => tells(readAnswerMetadata(message)));
  if (!latest) {
    return undefined;
  }
  const { chatServer, snapshotId } = readAnswerMetadata(latest);
  if (chatServer) {
    return 'chat-server';
  }
  return snapshotId ? 'with-store' : 'without-store';
}

/** The last question is what the user asks for now, so it always goes as it is. */
function withoutRefused(ask: OpenQuestions, refused: RefusedQuestion[]): OpenQuestions {
  const questions = ask.questions.flatMap((marked) => {
    const mark = readAnswerMetadata(marked).refused;
    const question = mark ? withoutMarks(marked) : marked;
    const refusal = mark ?? refused.findLast(({ id }) => id === marked.id)?.refused;
    if (!refusal || marked === ask.questions.at(-1)) {
      return question;
    }
    return refusal === 'files' ? withoutFiles(question) : [];
  });
  return { ...ask, questions };
}
