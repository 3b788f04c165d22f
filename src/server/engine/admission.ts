// Whether a turn may be stored: what a client may say, the limits, and the app's `onTurnStart`.

import type { JSONSchema } from 'genkit/schema';
import { type ChatMetadata, mergeMetadata } from '../../formats/chat-list';
import type { Command, NamedAnswer } from '../../formats/command';
import { readStamp, readTurnStamp } from '../../formats/stamp';
import type { Message, RequestPart, SessionState } from '../../genkit/protocol';
import { SKIP } from '../../history/call-answers';
import { unpackQuestions } from '../../history/questions';
import { copyAsJson } from '../../util/json';
import type { ChatAgent } from '../agent/chat-agent';
import { scope } from '../agent/scope';
import { toPromptHistory } from '../agent/summary';
import { badRequest, publicError } from '../errors';
import { assertUrlsAreAllowed, mediaIn, type TurnFiles } from '../files';
import { countBytes, countBytesApartFromFiles, describeLimit, type Limits, SMALL_RESULT_BYTES } from '../limits';
import type { ChatInfo } from '../options';
import type { Plan, Situation } from './decide';
import { findWaitingMessage, pairAnswers } from './open-calls';
import { authOf, type Rules } from './rules';
import type { Chat } from './stored-chat';

/** Refuses a result that a client may not give. Beside a new message, such a result only skips its call. */
export async function withAllowedAnswers(
  command: Command,
  { history, offset }: Situation,
  { agent, limits }: { agent: ChatAgent; limits: Limits },
): Promise<Command> {
  if (command.kind === 'continue') {
    return command;
  }
  const waiting = findWaitingMessage(history);
  // Paired as the plan will pair them, which goes by the name alone where a ref is missing.
  const calls = new Map(
    (waiting ? pairAnswers(waiting, command.answers) : []).map(({ answer, request }) => [answer, request]),
  );
  const answers: NamedAnswer[] = [];
  let addedBytes = 0;
  for (const answer of command.answers) {
    const call = calls.get(answer);
    const bytes = call ? countBytes({ ...answer, input: undefined }) : 0;
    addedBytes += bytes;
    const isHistoryFull =
      bytes > SMALL_RESULT_BYTES &&
      countBytesApartFromFiles(toPromptHistory(history, offset)) + addedBytes > limits.historyBytes;
    const passed = bytes > limits.messageBytes ? 'messageBytes' : isHistoryFull && 'historyBytes';
    const problem = passed
      ? `The answer to ${answer.name} would pass ${describeLimit(limits, passed)}.`
      : call && !command.isFromServer && (await findForgery(answer, call, agent));
    if (problem && command.kind === 'answer') {
      throw badRequest(problem);
    }
    answers.push(problem ? { name: answer.name, ref: answer.ref, ...SKIP } : answer);
  }
  return { ...command, answers };
}

async function findForgery(answer: NamedAnswer, call: RequestPart, agent: ChatAgent): Promise<string | undefined> {
  if (answer.kind !== 'output' && answer.kind !== 'error') {
    return undefined;
  }
  // Genkit's own route and earlier releases store an open call without this.
  const schema = readStamp(call).clientOutput ?? (await agent.findClientOutput(answer.name));
  if (!schema) {
    return `A client cannot give the result of ${answer.name}. Approve or deny the call, or give the tool metadata: { answeredByClient: true }.`;
  }
  return answer.kind === 'output' && !(await fits(answer.output, schema))
    ? `The output does not fit the outputSchema of ${answer.name}.`
    : undefined;
}

/** Genkit keeps a validator for each object that it has been given as a schema, so equal ones have to be the same. */
const schemas = new Map<string, JSONSchema>();

async function fits(output: unknown, given: JSONSchema): Promise<boolean> {
  const { validateSchema } = await import('genkit/schema');
  const text = JSON.stringify(given);
  const jsonSchema = schemas.get(text) ?? given;
  schemas.set(text, jsonSchema);
  return validateSchema(output, { jsonSchema }).valid;
}

/** Refuses a state that would fail every later turn. */
export async function assertIsValidState({ custom }: SessionState, { stateSchema }: ChatAgent): Promise<void> {
  if (custom !== undefined && stateSchema && !(await fits(custom, stateSchema))) {
    throw badRequest("custom does not fit the agent's stateSchema.");
  }
}

/** `history` is what a turn would read. */
export function assertIsReadable(
  history: Message[],
  { custom, artifacts }: SessionState,
  limits: Limits,
  remedy = '',
): void {
  if (countBytesApartFromFiles(history) + countBytes([custom, artifacts]) > limits.historyBytes) {
    throw badRequest(`The chat would be larger than ${describeLimit(limits, 'historyBytes')}.${remedy}`);
  }
}

export async function assertIsWithinLimits(plan: Plan, body: unknown, files: TurnFiles, limits: Limits): Promise<void> {
  const { asked, state, offset } = plan;
  const refuse = (what: string, name: keyof Limits, remedy = '') =>
    badRequest(`${what} larger than ${describeLimit(limits, name)}.${remedy}`);
  const largest = Math.max(0, ...asked.map((message) => countBytesApartFromFiles([message])));
  if (largest + countBytes(body) > limits.messageBytes) {
    throw refuse('The message is', 'messageBytes');
  }
  if (asked.length === 0) {
    return;
  }
  const history = toPromptHistory(state.messages ?? [], offset);
  assertIsReadable(history, state, limits, ' Start a new chat, or edit an earlier message.');
  const addsFiles = asked.some(({ content }) => mediaIn(content).length > 0);
  if (addsFiles && (await files.countBytes(history, limits.fileBytes)) > limits.fileBytes) {
    throw refuse("The chat's files would be", 'fileBytes', ' Send smaller ones, or start a new chat.');
  }
}

interface Admission {
  /** Unset if no hook needs it. */
  info: ChatInfo | undefined;
  /** To merge into the chat's, once the turn is stored. */
  metadata: ChatMetadata | undefined;
}

/** Throws if the turn is refused. `command` is as its client sent it, with the data of its files. */
export async function admit(
  chat: Chat,
  { latest, history }: Situation,
  plan: Plan,
  command: Command,
  rules: Rules,
): Promise<Admission> {
  const { allowFileUrl, onTurnStart, onTurnEnd, catalog } = rules;
  const auth = authOf(chat.caller);
  const parts = plan.asked.flatMap(({ content }) => content);
  await assertUrlsAreAllowed(parts, { chatId: chat.chatId, history }, (url) => allowFileUrl?.(url, { auth }));
  const info = onTurnStart || onTurnEnd ? await chat.info(latest) : undefined;
  if (!info || !onTurnStart) {
    return { info, metadata: undefined };
  }

  const sent = new Map(('questions' in command ? command.questions : []).map(({ id, parts }) => [id, parts]));
  const messages = plan.asked
    .flatMap((message) => unpackQuestions(readTurnStamp(message)?.questions ?? [], message.content))
    .map((question) => ({ ...question, parts: sent.get(question.id) ?? question.parts }));
  // Copies, so that the hook cannot change what is stored.
  const start = { ...copyAsJson({ chat: info, messages, answers: plan.decisions }), auth };
  const turn = { chatId: chat.chatId, hasEnded: false };
  const asking = scope.run({ ...scope.getStore(), turn }, async () => onTurnStart(start));
  const { metadata } = (await asking.finally(() => Object.assign(turn, { hasEnded: true }))) ?? {};
  if (metadata && !catalog) {
    throw noCatalog();
  }
  return { info: metadata ? { ...info, metadata: mergeMetadata(info.metadata, metadata) } : info, metadata };
}

export function noCatalog() {
  return publicError('UNIMPLEMENTED', "A chat's metadata, and filters on the list, need postgresStore.");
}
