// A request's body as what it asks for. All of it is the client's word.
import { createHash, randomUUID } from 'node:crypto';
import type { UIMessage } from 'ai';
import type { TurnIntent } from '../../../formats/chat-wire';
import { type Card, stampOf, type TurnStamp, turnStampOf } from '../../../formats/stamp';
import { isRequest, isResponse } from '../../../genkit/parts';
import {
  type AgentInput,
  type Message,
  type Metadata,
  PartSchema,
  type RequestPart,
  type ResponsePart,
} from '../../../genkit/protocol';
import { SKIPPED } from '../../../history/call-answers';
import { contentToUI } from '../../../history/content';
import { packQuestions, unpackQuestions } from '../../../history/questions';
import { isQuestion } from '../../../history/ui-messages';
import { withProviderMetadata } from '../../../translate/emit';
import { fieldsOf } from '../../../util/json';
import { randomId } from '../../../util/random-id';
import { read } from '../../../util/schema';
import { badRequest } from '../errors';

/** What the client says about the calls that it takes to be open. */
export interface CallAnswers {
  respond: ResponsePart[];
  restart: RequestPart[];
  /** One for each call of the message, in its order. */
  cards: (Card | undefined)[];
}

interface Common {
  requestId: string;
  /** Absent for Genkit's own client and for the first release of the transport. */
  intent: TurnIntent | undefined;
  answers: CallAnswers;
}

/** `questions` is empty where a client closes calls in a request of its own, ahead of a file. */
export type AskRequest = Common & { kind: 'ask' } & Pick<TurnStamp, 'questions' | 'answerId' | 'greeting'>;
export type TurnRequest = AskRequest | (Common & { kind: 'answer-calls' | 'go-on' });

/** Keys that Genkit, its middleware, a provider or this server acts on. */
const RESERVED_METADATA = new Set([
  ...['genkitChat', 'agentPreamble', 'preamble', '_genkit_history', 'purpose', 'pending', 'cache'],
  ...['interrupt', 'resolvedInterrupt', 'resumed', 'pendingOutput', 'partial', 'agents-middleware-instructions'],
]);

export function toTurnRequest(data: AgentInput, intent: TurnIntent | undefined): TurnRequest {
  const { message, resume } = data;
  const { respond = [], restart = [] } = resume ?? {};
  const cards = respond.map((part) => stampOf(part).cards).find(Boolean) ?? [];
  const ridingStamp = turnStampOf({ content: respond });
  const stamp = message ? stampOf(message).turn : ridingStamp;
  // Genkit's own client may well send the same words twice.
  const isRecognisable = stamp !== undefined || (resume !== undefined && !message);
  const requestId = intent?.requestId ?? (isRecognisable ? digestOf(data) : randomUUID());
  const common = {
    requestId,
    intent,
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
  return { ...common, kind: 'ask', questions, answerId: stamp?.answerId ?? randomId(), greeting };
}

function digestOf(data: AgentInput): string {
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

/** One question as the message that the session stores. */
export function toStoredQuestion(turn: TurnStamp): Message {
  const packed = packQuestions(turn);
  const content = packed.content.map((part) => {
    const checked = read(PartSchema, part);
    if (!checked) {
      throw badRequest('A part of the message is malformed.');
    }
    if (isRequest(checked) || isResponse(checked)) {
      throw toolPartsRefused();
    }
    return { ...checked, metadata: withoutReserved(checked.metadata) };
  });
  return {
    role: 'user',
    content,
    metadata: { ...withoutReserved(packed.metadata), genkitChat: packed.metadata?.genkitChat },
  };
}

function withoutReserved(metadata: Metadata | undefined): Metadata | undefined {
  return metadata && Object.fromEntries(Object.entries(metadata).filter(([key]) => !RESERVED_METADATA.has(key)));
}

function toolPartsRefused() {
  return badRequest('A user message cannot hold a tool request or response.');
}
