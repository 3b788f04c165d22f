// A turn's body as a command. What sets Genkit's own client apart ends here.
import * as v from 'valibot';
import { withoutMarks } from '../formats/answer-metadata';
import { type Command, isRerun, type NamedAnswer, newCommandIds } from '../formats/command';
import { readStamp, StampSchema } from '../formats/stamp';
import { isRequest, isResponse } from '../genkit/parts';
import {
  type AgentInput,
  type Message,
  type Part,
  PartSchema,
  ToolRequestSchema,
  ToolResponseSchema,
} from '../genkit/protocol';
import { contentToUI } from '../history/content';
import { unpackQuestions } from '../history/questions';
import { isQuestion } from '../history/ui-messages';
import { isToolPart } from '../history/ui-parts';
import { withProviderMetadata } from '../translate/chunks';
import { fieldsOf } from '../util/json';
import { randomId } from '../util/random-id';
import { AnyObject, maybe, openObject } from '../util/schema';
import { toolPartsRefused, withoutReserved } from './engine/questions';
import { badRequest, publicError } from './errors';
import { IdSchema, object, RequestIdSchema, validate } from './request-body';
import { LASTING_REQUEST } from './store';

const MAX_MESSAGES = 100;
const MAX_PARTS = 1000;

const Text = maybe(v.string());
const Anything = v.optional(v.unknown());
const Metadata = maybe(v.pipe(AnyObject, openObject({ genkitChat: v.optional(StampSchema) })));
const call = { name: v.string(), ref: Text };

const AnswerSchema = v.variant('kind', [
  v.object({ ...call, kind: v.literal('approve'), input: Anything, reason: Text }),
  v.object({ ...call, kind: v.literal('restart'), input: Anything, resumed: v.optional(v.unknown(), true) }),
  v.object({ ...call, kind: v.literal('deny'), reason: Text }),
  v.object({ ...call, kind: v.literal('output'), output: Anything }),
  v.object({ ...call, kind: v.literal('error'), errorText: v.string(), mayHaveRun: maybe(v.boolean()) }),
  v.object({ ...call, kind: v.literal('skip') }),
]);

const CommandSchema = object({
  kind: v.picklist(['ask', 'redo', 'answer', 'continue']),
  requestId: v.pipe(
    RequestIdSchema,
    v.check((id) => !id.startsWith(LASTING_REQUEST), 'That request id is reserved for server code'),
  ),
  answerId: v.string(),
  seen: object({
    answerId: Text,
    snapshotId: Text,
    revision: Text,
    questionIds: maybe(v.array(v.string())),
    ownRequests: maybe(v.array(v.string())),
  }),
  answers: v.optional(v.array(AnswerSchema), []),
  mayBeRetry: maybe(v.boolean()),
  steers: maybe(v.boolean()),
  user: Text,
});

const TurnBodySchema = object({
  data: object({
    message: maybe(object({ role: v.literal('user'), content: v.array(PartSchema), metadata: Metadata })),
    resume: maybe(
      object({
        respond: maybe(v.array(object({ toolResponse: ToolResponseSchema }))),
        restart: maybe(v.array(object({ toolRequest: ToolRequestSchema, metadata: maybe(AnyObject) }))),
      }),
    ),
    detach: maybe(v.literal(false, 'A turn goes on by itself when its client leaves, so it cannot be detached')),
  }),
  init: maybe(
    object({
      sessionId: maybe(IdSchema),
      snapshotId: Text,
      state: maybe(v.never('The server keeps the state, so a client cannot send it')),
    }),
  ),
  genkitChat: maybe(CommandSchema),
});

export function isTurnBody(body: unknown): boolean {
  const { data, genkitChat } = fieldsOf(body);
  return Boolean(fieldsOf(genkitChat).requestId ?? fieldsOf(data).message ?? fieldsOf(data).resume);
}

export function readCommand(body: unknown): { command: Command; init: { sessionId?: string; snapshotId?: string } } {
  const { genkitChat: given } = fieldsOf(body);
  if ('action' in fieldsOf(given)) {
    // That is release 0.3's request. With this status the page keeps its message for after the reload.
    throw publicError('UNIMPLEMENTED', 'This page is out of date. Reload it, and try again.');
  }
  assertHasFewParts(body);
  const { data, init = {}, genkitChat } = validate(TurnBodySchema, body);
  const command = genkitChat ? fromTransport(genkitChat, data) : fromGenkitClient(data, init.snapshotId);
  assertIsSound(command);
  return { command, init };
}

/** A request that was written for Genkit's own route may lack what its command needs. Its sender then writes it anew. */
function fromTransport(given: v.InferOutput<typeof CommandSchema>, { message }: AgentInput): Command {
  const { kind } = given;
  if (kind === 'answer' || kind === 'continue') {
    return { ...given, kind };
  }
  const { questions = [], greeting } = readStamp(message ?? {}).turn ?? {};
  return {
    ...given,
    kind,
    questions: unpackQuestions(questions, contentOfQuestion(message)),
    greeting: greeting?.filter(({ role }) => role === 'assistant').map(withoutMarks),
  };
}

function fromGenkitClient({ message, resume }: AgentInput, snapshotId: string | undefined): Command {
  const { respond = [], restart = [] } = resume ?? {};
  if (respond.some(({ toolResponse }) => toolResponse.content?.length)) {
    throw badRequest("A client's answer to a call can only have an output, and no content.");
  }
  const answers = [
    ...respond.map(({ toolResponse: { name, ref, output } }): NamedAnswer => ({ kind: 'output', name, ref, output })),
    ...restart.map(({ toolRequest: { name, ref, input }, metadata }): NamedAnswer => {
      return { kind: 'restart', name, ref, input, resumed: metadata?.resumed };
    }),
  ];
  const common = { ...newCommandIds(), isOneOff: true, seen: { snapshotId }, answers };
  if (!message) {
    return { ...common, kind: answers.length > 0 ? 'answer' : 'continue' };
  }
  const parts = contentOfQuestion(message).flatMap((part) =>
    contentToUI(part).map((uiPart) => ({ ...uiPart, ...withProviderMetadata(part.metadata) })),
  );
  const metadata = withoutReserved(message.metadata);
  return { ...common, kind: 'ask', questions: [{ id: randomId(), role: 'user', metadata, parts }] };
}

function contentOfQuestion(message: Message | undefined): Part[] {
  if (message?.content.some((part) => isRequest(part) || isResponse(part))) {
    throw toolPartsRefused();
  }
  return message?.content ?? [];
}

export function assertIsSound(command: Command): void {
  if (command.kind === 'answer' && command.answers.length === 0) {
    throw badRequest('The request answers no call.');
  }
  if (command.kind !== 'ask' && command.kind !== 'redo') {
    return;
  }
  const { questions, answers } = command;
  assertAreFew(questions.flatMap(({ parts }) => parts).length, MAX_PARTS, 'parts');
  if ([...questions, ...(command.greeting ?? [])].some(({ parts }) => parts.some(isToolPart))) {
    throw badRequest('A message or a greeting from a client cannot hold a tool part.');
  }
  if (answers.some(isRerun)) {
    throw badRequest('A message cannot come with a restart.');
  }
  if (questions.some(({ role }) => role !== 'user')) {
    throw badRequest('A client can only send messages with the role "user".');
  }
  if (questions.length === 0 || !questions.every(isQuestion)) {
    throw badRequest('The message is empty.');
  }
  if (new Set(questions.map(({ id }) => id)).size < questions.length) {
    throw badRequest('Two messages have the same id.');
  }
}

/** Takes a body before any schema has gone through it. */
function assertHasFewParts(body: unknown): void {
  const { data, genkitChat } = fieldsOf(body);
  const { message, resume } = fieldsOf(data);
  const { content, metadata } = fieldsOf(message);
  const { questions, greeting } = fieldsOf(fieldsOf(fieldsOf(metadata).genkitChat).turn);
  const messages = [greeting, questions].flatMap(asList);
  assertAreFew(messages.length, MAX_MESSAGES, 'messages');
  // The content and the stamp describe the same parts.
  const parts = Math.max(asList(content).length, messages.flatMap((each) => asList(fieldsOf(each).parts)).length);
  const answers = [fieldsOf(resume).respond, fieldsOf(resume).restart, fieldsOf(genkitChat).answers].flatMap(asList);
  assertAreFew(parts + answers.length, MAX_PARTS, 'parts');
}

function assertAreFew(count: number, limit: number, what: string): void {
  if (count > limit) {
    throw badRequest(`A request can hold ${limit} ${what} at most.`);
  }
}

function asList(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
