// What prompts leave out because a model could not take it, and what may be the cause of a refusal.
import type { Refusal } from '../../formats/refusal';
import { readOutcome, readStamp, withStamp } from '../../formats/stamp';
import { saysSomething } from '../../genkit/parts';
import type { Message, Part } from '../../genkit/protocol';
import { mentionFile, readFilename, withFilenames } from '../model-files';
import { isReasoning } from './quirks/requests';

const QUESTION_NOTE = { text: '[A message is left out here, because the model could not take it.]' };
const RESULT_NOTE = { note: 'The tool ran. Its result is left out, because the model could not take it.' };

/** What to leave out of messages, by their position in the draft. Of two marks on one message, the later counts. */
export type Marks = [position: number, refused: Refusal][];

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

/** What to try leaving out of a prompt that was refused, least first. The question being asked is never among it. */
export function thingsToLeaveOut(messages: Message[]): Marks[] {
  const asked = findAsked(messages);
  const markAll = (suspects: Message[], refused: Refusal) =>
    suspects.flatMap((message): Marks => {
      const { position, refused: before } = readStamp(message);
      const applies = refused === 'files' ? message.content.some(isFile) : message.role !== 'model' && before !== 'all';
      return applies && position !== undefined && message !== asked ? [[position, refused]] : [];
    });

  const unanswered = messages.slice(firstUnansweredIn(messages));
  const [newFiles, allFiles, whole] = [
    markAll(unanswered, 'files'),
    markAll(messages, 'files'),
    markAll(unanswered, 'all'),
  ];
  const tries = [newFiles, allFiles, [...newFiles, ...whole], [...allFiles, ...whole]];
  return [...new Map(tries.map((marks) => [marks.join(), marks])).values()].filter(({ length }) => length > 0);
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
  const byPosition = new Map<number | undefined, Refusal>(marks);
  let isPrefixChanged = false;
  return messages.map((message, index) => {
    const refused = byPosition.get(positionOf(message, index));
    const hasStaleReasoning = isPrefixChanged && message.content.some(isReasoning);
    isPrefixChanged ||= refused !== undefined;
    const marked = refused ? withStamp(message, { refused }) : message;
    return hasStaleReasoning ? withStamp(marked, { hasStaleReasoning }) : marked;
  });
}

export function withoutMarked(messages: Message[]): Message[] {
  return messages.map((message) => {
    const { refused, hasStaleReasoning } = readStamp(message);
    if (!refused && !hasStaleReasoning) {
      return message;
    }
    const { content } = hasStaleReasoning ? withoutReasoning(message) : message;
    if (refused === 'all') {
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
  return isFile(part)
    ? { text: `[${mentionFile(readFilename(part))} is left out here, because the model could not take it.]` }
    : part;
}

/** A response which says that the tool did not run, or may not have, stays as it is. */
function withoutResult(part: Part): Part {
  const { toolResponse } = part;
  return toolResponse && ['succeeded', 'failed'].includes(readOutcome(part))
    ? { toolResponse: { name: toolResponse.name, ref: toolResponse.ref, output: RESULT_NOTE } }
    : part;
}

/** Claude refuses reasoning that was signed over another prefix. */
export function withoutReasoning(message: Message): Message {
  return { ...message, content: message.content.filter((part) => !isReasoning(part)) };
}
