import type { UIMessage } from 'ai';
import type { MessageData, ToolRequestPart, ToolResponsePart } from 'genkit';
import * as v from 'valibot';
import { GenkitChatError } from '../../genkit/genkit-chat-error';
import type { Message, Resume } from '../../genkit/protocol';
import { assertShallow } from '../../genkit/wire-json';
import { toHistory, withCallsOpen } from '../../history/model-history';
import { isQuestion } from '../../history/ui-messages';
import { isToolPart, splitSteps } from '../../history/ui-parts';
import { requireNextTurn } from '../../turn/next-turn';
import { toResume } from '../../turn/resume';

/** What `toGenerateOptions` gives, to spread into `ai.generateStream`. */
export interface GenerateOptionsFromUI {
  messages: MessageData[];
  resume?: { respond?: ToolResponsePart[]; restart?: ToolRequestPart[] };
}

/**
 * The history for a plain flow, with `model` and `tool` messages in a valid order. All of it comes from the client,
 * tool input and approvals included. Throws a `GenkitChatError` if there is nothing to send or a call is unanswered.
 *
 * @example
 * const source = ai.generateStream({ ...toGenerateOptions(messages), tools });
 */
export function toGenerateOptions(uiMessages: UIMessage[]): GenerateOptionsFromUI {
  if (!v.is(v.array(v.object({ parts: v.array(v.object({ type: v.string() })) })), uiMessages)) {
    throw new GenkitChatError(
      'INVALID_ARGUMENT',
      "toGenerateOptions takes a list of UI messages, such as the request's `messages`.",
    );
  }
  assertShallow(uiMessages);
  const next = requireNextTurn(uiMessages);
  if (next.kind === 'ask') {
    return toOptions(uiMessages.slice(0, uiMessages.findLastIndex(isQuestion) + 1).flatMap(toHistory));
  }

  // A retry leaves out the text that the failed attempt ended in, and keeps the tools that ran.
  const { earlier, answer, calls } = next;
  const steps = splitSteps(answer.parts);
  const keptSteps = steps.slice(0, steps.findLastIndex((step) => step.some(isToolPart)) + 1);
  const messages = [...earlier, { ...answer, parts: keptSteps.flat() }].flatMap(toHistory);
  const endsInOpenCalls = calls.some(({ part }) => keptSteps.at(-1)?.includes(part));
  return endsInOpenCalls ? toOptions(withCallsOpen(messages), toResume(calls)) : toOptions(messages);
}

function toOptions(messages: Message[], resume?: Resume): GenerateOptionsFromUI {
  // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
  return { messages, ...(resume && { resume }) } as GenerateOptionsFromUI;
}
