// What a model gets of the stored history.
import { stampOf, withStamp } from '../../../formats/stamp';
import type { GenkitChatError } from '../../../genkit/genkit-chat-error';
import { kindOf } from '../../../genkit/parts';
import type { Message, Part } from '../../../genkit/protocol';
import { isAcceptedBack } from '../../../history/content';
import { refusalAfter } from '../../../history/refusals';
import { withProviderRefs } from '../../calls/provider-refs';

const GO_ON: Message = { role: 'user', content: [{ text: 'Go on from where you left off.' }] };
const LEFT_OUT = { error: 'The model could not take this result, so it was left out.' };

/** No provider gets an empty message, a request without its response, or a prompt that ends with the model's message. */
export function toPrompt(messages: Message[]): Message[] {
  const prompt: Message[] = [];
  for (const message of withProviderRefs(messages)) {
    const content = message.content.filter(isSendable);
    const last = prompt.at(-1);
    if (!content.some(saysSomething)) {
      continue;
    }
    if (message.role === 'model' && last?.role === 'model') {
      // An answer that went on after a Stop or a failure. Gemini wants a user's turn between two of the model's.
      prompt[prompt.length - 1] = { ...message, content: [...last.content, ...content] };
    } else {
      prompt.push({ ...message, content });
    }
  }
  const last = prompt.at(-1);
  const endsWithModel = last?.role === 'model' && !last.metadata?.agentPreamble;
  return endsWithModel ? [...prompt, GO_ON] : prompt;
}

function isSendable(part: Part): boolean {
  const isEmpty = (part.text ?? part.reasoning) === '' && !part.metadata;
  return !isEmpty && isAcceptedBack(part);
}

function saysSomething(part: Part): boolean {
  return kindOf(part) !== 'reasoning' && part.text?.trim() !== '';
}

/** Marks what the model has not answered yet, if the error says that it was refused. */
export function withRefusalMarked(
  messages: Message[],
  error: Pick<GenkitChatError, 'status'>,
  { hasFailedBefore }: { hasFailedBefore: boolean },
): Message[] {
  const start = messages.findLastIndex(({ role }) => role === 'model') + 1;
  const unanswered = messages.slice(start).filter(({ role }) => role !== 'system');
  const withFiles = unanswered.filter((message) => !stampOf(message).refused && message.content.some(hasMedia));
  const refused = refusalAfter(error, { hasFiles: withFiles.length > 0, hasFailedBefore });
  // A tool's result may be a receipt, so it is given up only when nothing else has helped.
  const suspects = new Set(
    withFiles.length > 0 ? withFiles : unanswered.filter(({ role }) => role === 'user' || hasFailedBefore),
  );
  return messages.map((message) => (refused && suspects.has(message) ? withStamp(message, { refused }) : message));
}

/** The last question is never left out whole, since a retry asks for an answer to it. */
export function withoutRefused(messages: Message[]): Message[] {
  const lastQuestion = messages.findLast(({ role }) => role === 'user');
  return messages.flatMap((message, index) => {
    const { refused } = stampOf(message);
    if (!refused) {
      return message;
    }
    const content = message.content.flatMap(withoutMedia);
    if (message.role === 'tool') {
      return { ...message, content: refused === 'all' ? content.map(withoutOutput) : content };
    }
    const isAskedNow = message === lastQuestion && index === messages.length - 1;
    const isAnswered = messages[index + 1]?.role === 'model';
    if (refused === 'files' && content.length > 0) {
      return { ...message, content };
    }
    return isAskedNow || isAnswered ? message : [];
  });
}

function hasMedia({ media, toolResponse }: Part): boolean {
  return Boolean(media ?? toolResponse?.content?.some(hasMedia));
}

function withoutMedia(part: Part): Part[] {
  const { media, toolResponse } = part;
  if (toolResponse?.content) {
    return [
      { ...part, toolResponse: { ...toolResponse, content: toolResponse.content.filter((inner) => !inner.media) } },
    ];
  }
  return media ? [] : [part];
}

function withoutOutput(part: Part): Part {
  return part.toolResponse
    ? { toolResponse: { name: part.toolResponse.name, ref: part.toolResponse.ref, output: LEFT_OUT } }
    : part;
}
