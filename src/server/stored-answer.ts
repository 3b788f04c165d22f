// What the chat server notes on an answer's messages: how the answer ended, and how its calls did.

import type { AnswerReport } from '../formats/answer-metadata';
import { type Outcome, readStamp, readTurnStamp, withStamp } from '../formats/stamp';
import type { Message, Part, RequestPart, ResponsePart } from '../genkit/protocol';
import { OUTCOME_UNKNOWN } from '../translate/tool-card';

export function lastReportIn(messages: Message[]): AnswerReport {
  const reply = messages[lastReplyIndex(messages)];
  return (reply && readStamp(reply).summary) ?? {};
}

export function withReport(messages: Message[], summary: AnswerReport): Message[] {
  const index = lastReplyIndex(messages);
  const reply = messages[index];
  return reply ? messages.with(index, withStamp(reply, { summary })) : messages;
}

/** The last message of the last answer, or -1 if the last question has none. */
export function lastReplyIndex(messages: Message[]): number {
  const index = messages.findLastIndex(
    (message) => message.role === 'model' || message.role === 'tool' || readTurnStamp(message),
  );
  const message = messages[index];
  // Another client's question has no stamp. Middleware adds its user messages only after a tool's.
  const hasNewQuestion = message?.role === 'model' && messages.slice(index).some(({ role }) => role === 'user');
  return message && !readTurnStamp(message) && !hasNewQuestion ? index : -1;
}

/** What one user gave a restart, such as a PIN, is for the tool alone. */
export function withoutResumed(part: Part): Part {
  return readStamp(part).resumed === undefined ? part : withStamp(part, { resumed: undefined });
}

/** A response that tells the model of an error, and shows as `output-error`. */
export function errorResponse(
  { toolRequest: { name, ref } }: RequestPart,
  { outcome, errorText, forModel = errorText }: { outcome: Outcome; errorText: string; forModel?: string },
): ResponsePart {
  return withStamp<ResponsePart>(
    { toolResponse: { name, ref, output: { error: forModel } } },
    { outcome, card: { errorText } },
  );
}

/** What a draft holds for a call that has no result yet. */
export function standInResponse(request: RequestPart, { mayHaveRun }: { mayHaveRun: boolean }): ResponsePart {
  const response = errorResponse(
    request,
    mayHaveRun
      ? { outcome: 'unknown', errorText: OUTCOME_UNKNOWN }
      : { outcome: 'not-run', errorText: 'The tool did not run.' },
  );
  return withStamp(response, { isStandIn: true });
}
