import type { UIMessage } from 'ai';
import type { MessageData, ToolRequestPart, ToolResponsePart } from 'genkit';
import { GenkitChatError } from '../genkit-chat-error';
import { historyOf, reopen } from '../messages/history';
import { nextTurnOf } from '../messages/next-turn';
import { toResume } from '../messages/resume';
import { isQuestion, isToolPart, splitSteps } from '../messages/ui-parts';
import type { Message, Resume } from '../protocol';

interface GenerateOptionsFromUI {
  messages: MessageData[];
  resume?: { respond?: ToolResponsePart[]; restart?: ToolRequestPart[] };
}

/**
 * `{ messages, resume }` to spread into `ai.generateStream`. All of it comes from the client, tool input
 * and approvals included. Throws a `GenkitChatError` if there is nothing to send or a call is unanswered.
 */
export function toGenerateOptions(uiMessages: UIMessage[]): GenerateOptionsFromUI {
  if (!Array.isArray(uiMessages) || !uiMessages.every((message) => Array.isArray(message?.parts))) {
    throw new GenkitChatError(
      'INVALID_ARGUMENT',
      "toGenerateOptions takes a list of UI messages, such as the request's `messages`.",
    );
  }
  const { earlier, base, questions, calls } = nextTurnOf(uiMessages);
  // A retry leaves out the text that the failed attempt ended in, and keeps the tools that ran.
  if (questions.length || !base)
    return toOptions(uiMessages.slice(0, uiMessages.findLastIndex(isQuestion) + 1).flatMap(historyOf));

  const steps = splitSteps(base.parts);
  const kept = steps.slice(0, steps.findLastIndex((step) => step.some(isToolPart)) + 1);
  const messages = [...earlier, { ...base, parts: kept.flat() }].flatMap(historyOf);
  const isOpen = calls.some(({ part }) => kept.at(-1)?.includes(part));
  return isOpen ? toOptions(reopen(messages), toResume(calls)) : toOptions(messages);
}

function toOptions(messages: Message[], resume?: Resume): GenerateOptionsFromUI {
  // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
  return { messages, ...(resume && { resume }) } as GenerateOptionsFromUI;
}
