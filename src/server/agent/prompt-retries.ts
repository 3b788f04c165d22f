import type { Refusal } from '../../formats/refusal';
import { readOutcome, readStamp, withStamp } from '../../formats/stamp';
import { saysSomething } from '../../genkit/parts';
import type { Message, Part } from '../../genkit/protocol';
import { isRefusal, isVague } from '../../genkit/quirks';
import type { ModelResponse } from '../genkit-route/complete-tool-calls';
import { mentionFile, readFilename, withFilenames } from '../model-files';
import { isReasoning, isUnknownResource, isUnsupportedContent } from './quirks';

const QUESTION_NOTE = { text: '[A message is left out here, because the model could not take it.]' };
const RESULT_NOTE = { note: 'The tool ran. Its result is left out, because the model could not take it.' };

/** Why a model's own call gave no answer. After `failed`, asking again with less would prove nothing. */
type Rejection = 'refused' | 'vague' | 'failed';

export function classifyRejection(error: unknown): Rejection {
  if (isRefusal(error) || isUnsupportedContent(error)) {
    return 'refused';
  }
  return isVague(error) ? 'vague' : 'failed';
}

/** A prompt, and how to make its difference from the full one last. */
interface Attempt {
  messages: Message[];
  keep?(): void;
}

/** Gives a prompt with a summary in place of its older turns, if that is due and can be made. */
export type Shorten = (messages: Message[], why: 'if-too-long' | 'refused') => Promise<Attempt | undefined>;

/**
 * One question to the model. An empty account is refused just as a bad file is, so nothing is left out on a guess:
 * after a refusal it asks again with less, and only what an answered prompt lacked is marked.
 */
export class Round {
  private attempt: Attempt | undefined;
  /** Unset if the model was not reached, as when the app's middleware threw. */
  private rejection: Rejection | undefined;
  private isAccepted = false;

  constructor(private readonly mark: (marks: Marks) => void) {}

  /** Whether a model or its plugin has turned the prompt down, in a way that may be the prompt's fault. */
  get wasRejected(): boolean {
    return !this.isAccepted && (this.rejection === 'refused' || this.rejection === 'vague');
  }

  /** The model has taken the prompt. That holds even if the turn is stopped or fails later. */
  noteAccepted(): void {
    if (!this.isAccepted) {
      this.isAccepted = true;
      this.attempt?.keep?.();
    }
  }

  noteRejected(rejection: Rejection): void {
    this.rejection = rejection;
  }

  async ask(
    messages: Message[],
    send: (messages: Message[]) => Promise<ModelResponse>,
    shorten: Shorten | undefined,
  ): Promise<ModelResponse> {
    let firstError: unknown;
    for await (const attempt of this.attempts(messages, shorten)) {
      this.attempt = attempt;
      this.rejection = undefined;
      try {
        return await send(attempt.messages);
      } catch (error) {
        if (this.isAccepted) {
          throw error;
        }
        firstError ??= error;
        this.rejection ??= isUnknownResource(error) ? 'refused' : 'failed';
        if (this.rejection === 'failed') {
          break;
        }
      }
    }
    throw firstError;
  }

  /** Each is asked for once the one before has been refused. */
  private async *attempts(full: Message[], shorten: Shorten | undefined): AsyncGenerator<Attempt> {
    const due = await shorten?.(full, 'if-too-long');
    due?.keep?.();
    const messages = due?.messages ?? full;
    yield { messages };

    const suspects = thingsToLeaveOut(messages);
    if (this.rejection === 'vague' && (suspects.length > 0 || shorten)) {
      yield { messages };
    }
    const shorter = await shorten?.(messages, 'refused');
    if (shorter) {
      yield shorter;
    }
    for (const marks of suspects) {
      yield this.without(marks, { messages });
    }
    const allSuspects = shorter && thingsToLeaveOut(shorter.messages).at(-1);
    if (shorter && allSuspects) {
      yield this.without(allSuspects, shorter);
    }
  }

  private without(marks: Marks, attempt: Attempt): Attempt {
    const keep = () => {
      attempt.keep?.();
      this.mark(marks);
    };
    return { messages: withoutThese(attempt.messages, marks), keep };
  }
}

/** What to leave out of each message, by its position in the draft. */
export type Marks = Map<number, Refusal>;

/** Genkit's prompt holds copies, and more than the chat. So each of the chat's messages carries its position in the draft. */
export function withPosition(message: Message, position: number): Message {
  return withStamp(message, { position });
}

/** The history as the agent gets it. */
export function forAgent(history: Message[]): Message[] {
  return withoutMarked(history.map(withFilenames)).map(withPosition);
}

/** What to try leaving out of a prompt that was refused, least first. The question being asked is never among it. */
function thingsToLeaveOut(messages: Message[]): Marks[] {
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

function withoutThese(prompt: Message[], marks: Marks): Message[] {
  return withoutMarked(withRefusals(prompt, (message) => marks.get(readStamp(message).position ?? -1)));
}

export function markedIn(draft: Message[], marks: Marks): Message[] {
  return withRefusals(draft, (_, position) => marks.get(position));
}

/** Claude refuses reasoning whose prefix has changed, so all that was signed over a marked message goes with it. */
function withRefusals(
  messages: Message[],
  markOf: (message: Message, index: number) => Refusal | undefined,
): Message[] {
  let isPrefixChanged = false;
  return messages.map((message, index) => {
    const refused = markOf(message, index);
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
    const content = hasStaleReasoning ? message.content.filter((part) => !isReasoning(part)) : message.content;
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
  const text = `[${mentionFile(readFilename(part))} is left out here, because the model could not take it.]`;
  return isFile(part) ? { text } : part;
}

/** A response which says that the tool did not run, or may not have, stays as it is. */
function withoutResult(part: Part): Part {
  const { toolResponse } = part;
  return toolResponse && ['succeeded', 'failed'].includes(readOutcome(part))
    ? { toolResponse: { name: toolResponse.name, ref: toolResponse.ref, output: RESULT_NOTE } }
    : part;
}
