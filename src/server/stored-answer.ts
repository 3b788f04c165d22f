// What the chat server notes on an answer's messages: how the answer ended, and how its cards look.

import type { AnswerReport } from '../formats/answer-metadata';
import { type Outcome, readStamp, readTurnStamp, withStamp } from '../formats/stamp';
import { queueCalls } from '../genkit/call-queue';
import { isRequest } from '../genkit/parts';
import type { Message, Part, RequestPart, ResponsePart } from '../genkit/protocol';
import { NOT_RUN, OUTCOME_UNKNOWN } from '../translate/tool-card';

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

/** Lists the cards of a message's calls on its first response, where a restore looks for them. */
export function withCardList(message: Message, responses: ResponsePart[]): ResponsePart[] {
  const unlisted = queueCalls(responses, ({ toolResponse }) => toolResponse);
  const cards = message.content.filter(isRequest).map((request) => {
    const response = unlisted.take(request.toolRequest);
    return response && readStamp(response).card;
  });
  const [first, ...rest] = responses;
  return first && cards.some(Boolean) ? [withStamp(first, { cards }), ...rest] : responses;
}

export function withoutCardList<Response extends Part>(part: Response): Response {
  return readStamp(part).cards ? withStamp(part, { cards: undefined }) : part;
}

/** Whether a response only takes the place of a result that a draft did not have yet. */
export function isStandInResponse(part: Part): boolean {
  const errorText = readStamp(part).card?.errorText;
  return errorText === OUTCOME_UNKNOWN || errorText === NOT_RUN;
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
    { card: { state: 'output-error', errorText, outcome } },
  );
}

/** What a draft holds for a call that has no result yet. */
export function standInResponse(request: RequestPart, { mayHaveRun }: { mayHaveRun: boolean }): ResponsePart {
  return errorResponse(
    request,
    mayHaveRun ? { outcome: 'unknown', errorText: OUTCOME_UNKNOWN } : { outcome: 'not-run', errorText: NOT_RUN },
  );
}
