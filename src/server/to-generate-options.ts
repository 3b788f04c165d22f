import type { UIMessage } from 'ai';
import type { MessageData, ToolRequestPart, ToolResponsePart } from 'genkit';
import { GenkitChatError } from '../genkit-chat-error';
import { historyOf, reopen } from '../messages/history';
import { nextTurnOf } from '../messages/next-turn';
import { toResume } from '../messages/resume';
import { splitSteps } from '../messages/ui-parts';

export interface GenerateOptionsFromUI {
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
  // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
  if (questions.length || !base) return { messages: uiMessages.flatMap(historyOf) } as GenerateOptionsFromUI;

  // A resume that failed may have left steps after the one that is open.
  const steps = splitSteps(base.parts);
  const openStep = steps.findIndex((step) => calls.some(({ part }) => step.includes(part)));
  const parts = steps.slice(0, openStep + 1).flat();
  const messages = reopen([...earlier, { ...base, parts }].flatMap(historyOf));
  return { messages, resume: toResume(calls) } as GenerateOptionsFromUI;
}
