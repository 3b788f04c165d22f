// What prompts leave out because a model could not take it, and what may be the cause of a refusal.
import type { Refusal } from '../../formats/refusal';
import { isOwnAnswer, readOutcome, readStamp, withStamp } from '../../formats/stamp';
import { isAnswer, isResponse } from '../../genkit/parts';
import type { Message, Part } from '../../genkit/protocol';
import { countBytes } from '../limits';
import { mentionFile, readFilename, withFilenames } from '../model-files';
import { isReasoning } from './quirks/requests';

const QUESTION_NOTE = { text: '[A message is left out here, because the model could not take it.]' };
const RESULT_NOTE = { note: 'The tool ran. Its result is left out, because the model could not take it.' };
const RESULT_COUNTS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];

/** Something to leave out of the message at a position in the draft. Without a `part` it is a question as a whole. */
interface Mark {
  position: number;
  part?: string;
  refused: Refusal;
}

/** Of two marks on one thing, the later counts. */
export type Marks = Mark[];

export function isOnFile({ refused }: Mark): boolean {
  return refused === 'files';
}

export function isOnResult({ refused, part }: Mark): boolean {
  return refused === 'all' && part !== undefined;
}

/** Genkit's prompt holds copies, and more than the chat. So each of the chat's messages carries its position in the draft. */
export function withPosition(message: Message, position: number): Message {
  return withStamp(message, { position });
}

/** The history as the agent gets it. */
export function forAgent(history: Message[]): Message[] {
  return withoutMarked(history.map(withFilenames)).map((message, position) =>
    withStamp(message, { position, written: undefined }),
  );
}

/** What to try leaving out of a prompt that was refused, least first, and last all of it. The question being asked is never among it. */
export function thingsToLeaveOut(messages: Message[]): Marks[] {
  const { answered, unanswered } = findSuspects(messages);
  const newFiles = markParts(unanswered, 'files', isFile);
  const allFiles = markParts([...answered, ...unanswered], 'files', isFile);
  const results = markParts(unanswered, 'all', isOwnResult).sort((a, b) => b.bytes - a.bytes);
  // Of a step's results, the largest go first.
  const largest = RESULT_COUNTS.map((count) => results.slice(0, count)).filter(({ length }) => length < results.length);
  const whole = [...results, ...markQuestions(unanswered)];
  const tries = [newFiles, allFiles, ...largest, [...newFiles, ...whole], [...allFiles, ...whole]];
  return [...new Map(tries.map((marks) => [JSON.stringify(marks), marks])).values()].filter(({ length }) => length > 0);
}

/** The questions and results that have only imported answers, which are no proof that this chat's model takes them. */
export function findUnproven(messages: Message[]): Marks {
  const { answered } = findSuspects(messages);
  const unproven = answered.some(isOwnAnswer) ? [] : answered;
  return [...markParts(unproven, 'all', isOwnResult), ...markQuestions(unproven)];
}

function findSuspects(messages: Message[]): { answered: Message[]; unanswered: Message[] } {
  const asked = findAsked(messages);
  const suspects = messages.filter((message) => message !== asked && readStamp(message).position !== undefined);
  const untilLastAnswer = new Set(messages.slice(0, messages.findLastIndex(isAnswer) + 1));
  const isAnswered = (message: Message) => untilLastAnswer.has(message) && !readStamp(message).wasRefused;
  return { answered: suspects.filter(isAnswered), unanswered: suspects.filter((message) => !isAnswered(message)) };
}

function markQuestions(messages: Message[]): Marks {
  return messages
    .filter((message) => message.role === 'user' && readStamp(message).refused !== 'all')
    .map((message) => ({ position: readStamp(message).position ?? 0, refused: 'all' }));
}

function markParts(messages: Message[], refused: Refusal, applies: (part: Part) => boolean) {
  return messages.flatMap((message) =>
    nameParts(message).flatMap(([part, name]) => {
      const mark = { position: readStamp(message).position ?? 0, part: name, refused };
      const isSuspect = applies(part) && findRefusal(message, mark.part) !== 'all';
      return isSuspect ? { ...mark, bytes: countBytes(part.toolResponse) } : [];
    }),
  );
}

/** Results come in any order, and a prompt may lack a message's reasoning. So neither counts toward a name. */
function nameParts({ content }: Message): [Part, string][] {
  let count = 0;
  return content.map((part) => [part, isReasoning(part) ? '' : (part.toolResponse?.ref ?? String(count++))]);
}

function findRefusal(message: Message, partName: string): Refusal | undefined {
  const { refused, refusedParts } = readStamp(message);
  return refused && refusedParts ? refusedParts.findLast(([name]) => name === partName)?.[1] : refused;
}

function findAsked(prompt: Message[]): Message | undefined {
  return prompt.findLast(
    ({ role, metadata }, index) =>
      role === 'user' &&
      !metadata?.agentPreamble &&
      (readStamp({ metadata }).turn || prompt[index - 1]?.role !== 'tool'),
  );
}

export function asksAboutFiles(prompt: Message[]): boolean {
  return findAsked(prompt)?.content.some(isFile) ?? false;
}

export function withoutThese(prompt: Message[], marks: Marks): Message[] {
  return withoutMarked(withRefusals(prompt, marks, (message) => readStamp(message).position));
}

export function markedIn(draft: Message[], marks: Marks): Message[] {
  return withRefusals(draft, marks, (_, index) => index);
}

/** Claude refuses reasoning whose prefix has changed, so all that was signed over a marked message goes with it. */
function withRefusals(
  messages: Message[],
  marks: Marks,
  positionOf: (message: Message, index: number) => number | undefined,
): Message[] {
  const byPosition = new Map<number | undefined, Marks>();
  for (const mark of marks) {
    byPosition.set(mark.position, [...(byPosition.get(mark.position) ?? []), mark]);
  }
  let isPrefixChanged = false;
  return messages.map((message, index) => {
    const own = byPosition.get(positionOf(message, index)) ?? [];
    const hasStaleReasoning = isPrefixChanged && message.content.some(isReasoning);
    isPrefixChanged ||= own.length > 0;
    const marked = own.reduce(withMark, message);
    return hasStaleReasoning ? withStamp(marked, { hasStaleReasoning }) : marked;
  });
}

function withMark(message: Message, { part, refused }: Mark): Message {
  const before = readStamp(message);
  const earlier = (before.refused && before.refusedParts) || [];
  return withStamp(message, {
    refused: before.refused === 'all' ? 'all' : refused,
    refusedParts: part === undefined ? undefined : [...earlier, [part, refused]],
  });
}

export function withoutMarked(messages: Message[]): Message[] {
  return messages.map((message) => {
    const { refused, hasStaleReasoning } = readStamp(message);
    const marked = refused ? { ...message, content: withNotes(message) } : message;
    return hasStaleReasoning ? withoutReasoning(marked) : marked;
  });
}

function withNotes(message: Message): Part[] {
  if (message.role !== 'tool' && readStamp(message).refused === 'all') {
    return [QUESTION_NOTE];
  }
  return nameParts(message).map(([part, name]) => {
    const refused = findRefusal(message, name);
    if (refused === 'all') {
      return withoutResult(part);
    }
    return refused ? withoutFile(part) : part;
  });
}

function isFile({ media, resource, toolResponse }: Part): boolean {
  return Boolean(media ?? resource ?? toolResponse?.content?.some(isFile));
}

function withoutFile(part: Part): Part {
  const { toolResponse } = part;
  if (toolResponse?.content) {
    return { ...part, toolResponse: { ...toolResponse, content: toolResponse.content.map(withoutFile) } };
  }
  return isFile(part)
    ? { text: `[${mentionFile(readFilename(part))} is left out here, because the model could not take it.]` }
    : part;
}

/** Not so for a response which says that the tool did not run, or may not have. */
function isOwnResult(part: Part): boolean {
  return isResponse(part) && ['succeeded', 'failed'].includes(readOutcome(part));
}

function withoutResult(part: Part): Part {
  const { toolResponse } = part;
  return toolResponse && isOwnResult(part)
    ? { toolResponse: { name: toolResponse.name, ref: toolResponse.ref, output: RESULT_NOTE } }
    : part;
}

/** Claude refuses reasoning that was signed over another prefix. */
export function withoutReasoning(message: Message): Message {
  return { ...message, content: message.content.filter((part) => !isReasoning(part)) };
}
