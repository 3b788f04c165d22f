// A request's body as a command. What sets Genkit's own client and earlier transports apart ends here.

import { createHash, randomUUID } from 'node:crypto';
import type { UIMessage } from 'ai';
import type { TurnIntent } from '../formats/chat-wire';
import { readStamp, readTurnStamp, type TurnStamp } from '../formats/stamp';
import { isRequest, isResponse } from '../genkit/parts';
import type { AgentInput, Message, ResponsePart } from '../genkit/protocol';
import { SKIPPED } from '../history/call-answers';
import { contentToUI } from '../history/content';
import { unpackQuestions } from '../history/questions';
import { isQuestion } from '../history/ui-messages';
import { withProviderMetadata } from '../translate/chunks';
import { fieldsOf } from '../util/json';
import { randomId } from '../util/random-id';
import type { Redo, TurnCommand } from './engine/command';
import { toolPartsRefused, withoutReserved } from './engine/questions';
import { badRequest } from './errors';

/** Without an intent, a redo is told from a retry by the new id that it has for its answer. */
const GOING_BACK: Record<TurnIntent['action'] | 'unknown', Redo['goesBack'] | undefined> = {
  send: undefined,
  regenerate: 'always',
  'edit-or-retry': 'if-changed-or-answered',
  unknown: 'if-answer-is-new',
};

/** Genkit's own client and the transport's first release send no `intent`. */
export function toCommand(
  data: AgentInput,
  namedSnapshotId: string | undefined,
  intent: TurnIntent | undefined,
): TurnCommand {
  const { message, resume } = data;
  const { respond = [], restart = [] } = resume ?? {};
  if (respond.some(({ toolResponse }) => toolResponse.content?.length)) {
    throw badRequest("A client's answer to a call can only have an output, and no content.");
  }
  const cards = respond.map((part) => readStamp(part).cards).find(Boolean) ?? [];
  const ridingStamp = readTurnStamp({ content: respond });
  const stamp = message ? readStamp(message).turn : ridingStamp;
  // Genkit's own client may well send the same words twice.
  const isRecognisable = stamp !== undefined || (resume !== undefined && !message);
  const requestId =
    intent?.requestId ??
    (isRecognisable ? digestOf(resume && namedSnapshotId ? [data, namedSnapshotId] : data) : randomUUID());
  const common = {
    requestId,
    retriesBy: intent ? ('new-request' as const) : ('repeating' as const),
    lastAnswerId: intent?.lastAnswer?.id,
    seenSnapshotId: intent ? intent.lastAnswer?.snapshotId : namedSnapshotId,
    seenRevision: intent?.revision,
    answers: { respond: ridingStamp ? respond.map(withoutRidingText) : respond, restart, cards },
  };

  if (!message && !stamp) {
    return { ...common, kind: respond.length + restart.length > 0 ? 'answer-calls' : 'go-on' };
  }
  if (restart.length > 0) {
    throw badRequest('A message cannot come with a restart.');
  }
  const questions = message ? questionsIn(message, stamp) : (stamp?.questions ?? []);
  assertAreQuestions(questions, { mayBeNone: !message });
  const greeting = stamp?.greeting?.filter(({ role }) => role === 'assistant');
  const answerId = stamp?.answerId ?? randomId();
  const asking = { ...common, questions, answerId, greeting, storedIds: intent?.openingIds ?? [] };
  const goesBack = GOING_BACK[intent?.action ?? 'unknown'];
  return goesBack ? { ...asking, kind: 'redo', goesBack } : { ...asking, kind: 'ask' };
}

function digestOf(data: object): string {
  return createHash('sha256').update(JSON.stringify(data)).digest('base64url');
}

function questionsIn({ content, metadata }: Message, stamp: TurnStamp | undefined): UIMessage[] {
  if (content.some((part) => isRequest(part) || isResponse(part))) {
    throw toolPartsRefused();
  }
  if (stamp) {
    return unpackQuestions(stamp.questions, content);
  }
  const parts = content.flatMap((part) =>
    contentToUI(part).map((uiPart) => ({ ...uiPart, ...withProviderMetadata(part.metadata) })),
  );
  return [{ id: randomId(), role: 'user', metadata: withoutReserved(metadata), parts }];
}

function assertAreQuestions(questions: UIMessage[], { mayBeNone }: { mayBeNone: boolean }): void {
  if (questions.some(({ role }) => role !== 'user')) {
    throw badRequest('A client can only send messages with the role "user".');
  }
  const isEmpty = questions.length === 0 ? !mayBeNone : !questions.every(isQuestion);
  if (isEmpty) {
    throw badRequest('The message is empty.');
  }
  if (new Set(questions.map(({ id }) => id)).size < questions.length) {
    throw badRequest('Two messages have the same id.');
  }
}

/** On Genkit's own route a typed message has to ride in a response. Here it becomes a message of its own. */
function withoutRidingText(part: ResponsePart): ResponsePart {
  const { userMessage, skipped, result } = fieldsOf(part.toolResponse.output);
  if (userMessage === undefined) {
    return part;
  }
  return { toolResponse: { ...part.toolResponse, output: skipped ? SKIPPED : result } };
}
