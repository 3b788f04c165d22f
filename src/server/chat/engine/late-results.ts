// What really happened wins: a result that comes after its turn was closed replaces "outcome unknown".
import { stampOf, withStamp } from '../../../formats/stamp';
import { keyOfCall } from '../../../genkit/call-queue';
import { GenkitChatError } from '../../../genkit/genkit-chat-error';
import { isResponse } from '../../../genkit/parts';
import type { Message, ResponsePart } from '../../../genkit/protocol';
import { OUTCOME_UNKNOWN } from '../../../translate/tool-card';
import type { ErrorMask } from '../errors';
import type { Head } from '../store/turn-store';
import { withCardList } from '../stored-answer';
import type { Chat } from './chat';
import { offsetOfAnswer } from './dead-turns';
import { turnOf } from './endings';

/**
 * Stores the result in a snapshot of its own, so that it takes the chat's lock as a turn would. If a later turn has
 * begun, its model was told that the outcome is unknown, and the result goes to `onError`.
 */
export async function storeLateResult(chat: Chat, begun: Head, result: ResponsePart, errors: ErrorMask): Promise<void> {
  const token = turnOf(begun)?.token;
  let head = await chat.headOf(begun.snapshotId);
  let isResultMissing = head !== undefined;
  while (head?.record?.turn && head.record.turn.token === token) {
    const base = await chat.read(head, offsetOfAnswer(begun));
    const messages = withResult(base.state.messages ?? [], result);
    isResultMissing = messages !== undefined;
    if (!messages) {
      break;
    }
    const { status, finishReason, error } = head;
    const state = { ...base.state, messages };
    // This gives another snapshot if one was first, such as that of another late result. The next round tells.
    head = await chat.append(head, { status, finishReason, error, turn: head.record.turn, base, state });
  }
  if (isResultMissing) {
    const text = `The tool ${result.toolResponse.name} ended after chat ${chat.chatId} had moved on. Its result is in \`details\`.`;
    errors.report(new GenkitChatError('DATA_LOSS', text, { details: result.toolResponse }));
  }
}

/** Gives `undefined` unless the messages say that this call's outcome is unknown. */
function withResult(messages: Message[], result: ResponsePart): Message[] | undefined {
  const isUnknown = (part: ResponsePart) =>
    keyOfCall(part.toolResponse) === keyOfCall(result.toolResponse) &&
    stampOf(part).card?.errorText === OUTCOME_UNKNOWN;
  const index = messages.findLastIndex(({ content }) => content.filter(isResponse).some(isUnknown));
  const [calls, results] = [messages[index - 1], messages[index]];
  if (!calls || !results) {
    return undefined;
  }
  const responses = results.content
    .filter(isResponse)
    .map((part) => (isUnknown(part) ? result : withoutCardList(part)));
  return messages.with(index, { ...results, content: withCardList(calls, responses) });
}

function withoutCardList(part: ResponsePart): ResponsePart {
  return stampOf(part).cards ? withStamp(part, { cards: undefined }) : part;
}
