// What prompts leave out of a chat, because a model has refused it.
import type { Refusal } from '../../../formats/refusal';
import { readStamp, withStamp } from '../../../formats/stamp';
import type { Message, Part } from '../../../genkit/protocol';
import { fieldsOf } from '../../../util/json';
import { saysSomething } from './prompt';
import { isReasoning } from './providers';

const FILE_NOTE = { text: '[A file is left out here, because the model could not take it.]' };
const QUESTION_NOTE = { text: '[A message is left out here, because the model could not take it.]' };
const RESULT_NOTE = { note: 'The tool ran. Its result is left out, because the model could not take it.' };

/** What to leave out of each message, by its position in the draft. */
export type Marks = Map<number, Refusal>;

/** Genkit's prompt holds copies, and more than the chat. Those that could be left out carry their position in the draft. */
export function withPosition(message: Message, position: number): Message {
  return withStamp(message, { position });
}

/** The history as the agent gets it. */
export function forAgent(history: Message[]): Message[] {
  const firstUnanswered = firstUnansweredIn(history);
  return withoutMarked(history).map((message, position) =>
    position >= firstUnanswered || message.content.some(isFile) ? withPosition(message, position) : message,
  );
}

/** What to try leaving out of a prompt that was refused, least first. The question being asked is never among it. */
export function thingsToLeaveOut(messages: Message[]): Marks[] {
  const isQuestion = ({ role, metadata }: Message, index: number) =>
    role === 'user' &&
    !metadata?.agentPreamble &&
    (readStamp({ metadata }).turn || messages[index - 1]?.role !== 'tool');
  const asked = messages.findLast(isQuestion);
  const markAll = (suspects: Message[], refused: Refusal) =>
    suspects.flatMap((message): [number, Refusal][] => {
      const { position, refused: before } = readStamp(message);
      const applies = refused === 'files' ? message.content.some(isFile) : message.role !== 'model' && before !== 'all';
      return applies && position !== undefined && message !== asked ? [[position, refused]] : [];
    });

  const unanswered = messages.slice(firstUnansweredIn(messages));
  const [allFiles, allUnanswered] = [markAll(messages, 'files'), markAll(unanswered, 'all')];
  const tries = [markAll(unanswered, 'files'), allFiles, allUnanswered, [...allFiles, ...allUnanswered]];
  const distinct = new Map(tries.map((entries) => new Map(entries)).map((marks) => [[...marks].sort().join(), marks]));
  return [...distinct.values()].filter(({ size }) => size > 0);
}

export function withoutThese(prompt: Message[], marks: Marks): Message[] {
  return withoutMarked(withMarks(prompt, (message) => marks.get(readStamp(message).position ?? -1)));
}

export function markedIn(draft: Message[], marks: Marks): Message[] {
  return withMarks(draft, (_, position) => marks.get(position));
}

/** Claude refuses reasoning whose prefix has changed, so all that was signed over a marked message goes with it. */
function withMarks(messages: Message[], markOf: (message: Message, index: number) => Refusal | undefined): Message[] {
  let isPrefixChanged = false;
  return messages.map((message, index) => {
    const refused = markOf(message, index);
    const hasStaleReasoning = isPrefixChanged && message.content.some(isReasoning);
    isPrefixChanged ||= refused !== undefined;
    const marked = refused ? withStamp(message, { refused }) : message;
    return hasStaleReasoning ? withStamp(marked, { hasStaleReasoning }) : marked;
  });
}

function withoutMarked(messages: Message[]): Message[] {
  return messages.map((message, index) => {
    const { refused, hasStaleReasoning } = readStamp(message);
    if (!refused && !hasStaleReasoning) {
      return message;
    }
    const content = hasStaleReasoning ? message.content.filter((part) => !isReasoning(part)) : message.content;
    // Release 0.2 marked questions on a guess, and some of them were answered after all.
    const isAnswered = message.role === 'user' && isAnswer(messages[index + 1]);
    if (refused === 'all' && !isAnswered) {
      return { ...message, content: message.role === 'tool' ? content.map(withoutResult) : [QUESTION_NOTE] };
    }
    return { ...message, content: refused === 'files' ? content.map(withoutFile) : content };
  });
}

function firstUnansweredIn(messages: Message[]): number {
  return messages.findLastIndex(isAnswer) + 1;
}

function isAnswer(message: Message | undefined): boolean {
  return message?.role === 'model' && message.content.some(saysSomething);
}

function isFile({ media, resource, toolResponse }: Part): boolean {
  return Boolean(media ?? resource ?? toolResponse?.content?.some(isFile));
}

function withoutFile(part: Part): Part {
  const { toolResponse } = part;
  if (toolResponse?.content) {
    return { ...part, toolResponse: { ...toolResponse, content: toolResponse.content.map(withoutFile) } };
  }
  return isFile(part) ? FILE_NOTE : part;
}

/** A response which says that the tool did not run, or may not have, stays as it is. */
function withoutResult(part: Part): Part {
  const { toolResponse } = part;
  const { state, outcome = 'failed' } = readStamp(part).card ?? {};
  const hasRun = state !== 'output-denied' && outcome === 'failed' && !fieldsOf(toolResponse?.output).skipped;
  return toolResponse && hasRun
    ? { toolResponse: { name: toolResponse.name, ref: toolResponse.ref, output: RESULT_NOTE } }
    : part;
}
