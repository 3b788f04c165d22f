// What really happened wins: a result that comes after its turn was closed replaces "outcome unknown".

import { readStamp } from '../../../formats/stamp';
import { keyOfCall } from '../../../genkit/call-queue';
import { GenkitChatError } from '../../../genkit/genkit-chat-error';
import { isResponse } from '../../../genkit/parts';
import type { Message, ResponsePart } from '../../../genkit/protocol';
import { OUTCOME_UNKNOWN } from '../../../translate/tool-card';
import { ignore } from '../../../util/waiting';
import type { ErrorMask } from '../errors';
import type { Head } from '../store/turn-store';
import { withCardList, withoutCardList } from '../stored-answer';
import type { Chat } from './chat';
import { isRunning, offsetOfAnswer, turnOf, withHeartbeat, withKept } from './endings';
import { keepTrying } from './keep-trying';

/** A result that cannot be stored goes to `onError`. Never rejects. */
export async function storeLateResults(
  chat: Chat,
  begun: Head,
  results: Promise<ResponsePart | undefined>[],
  errors: ErrorMask,
): Promise<void> {
  async function store(result: ResponsePart | undefined): Promise<void> {
    if (result && !(await keepTrying(() => tryToStore(chat, begun, result), errors.report).catch(ignore))) {
      const text = `The result of the tool ${result.toolResponse.name} came too late for chat ${chat.chatId}. It is in \`details\`.`;
      errors.report(new GenkitChatError('DATA_LOSS', text, { details: result.toolResponse }));
    }
  }
  await Promise.all(results.map((coming) => coming.then(store)));
}

/**
 * The result gets a snapshot of its own, so that it takes the chat's lock as a turn would. Gives false if a later turn
 * has begun, whose model was told that the outcome is unknown.
 */
async function tryToStore(chat: Chat, begun: Head, result: ResponsePart): Promise<boolean> {
  const isOwn = (head: Head | undefined) => turnOf(head)?.token === turnOf(begun)?.token;
  for (let latest = await chat.peek(); latest; ) {
    const head = isOwn(latest) ? latest : await chat.readHead(begun.snapshotId);
    const base = head && (await chat.read(head, offsetOfAnswer(begun)));
    const messages = base && withResult(base.state.messages ?? [], result);
    const turn = turnOf(latest);
    if (!messages || !turn || !isOwn(latest) || (isRunning(latest) && !turn.recovery?.isReleased)) {
      return !messages;
    }
    if (isRunning(latest)) {
      // A released turn waits for its takeover. The new heartbeat makes one that is under way read the draft again.
      const { heartbeatAt } = base.head;
      const ifUnchanged = (current: Head) =>
        current.heartbeatAt === heartbeatAt ? withKept(withHeartbeat(current), base.offset) : undefined;
      latest = await chat.update(latest, ifUnchanged, { offset: base.offset, state: { ...base.state, messages } });
      continue;
    }
    const { status, finishReason, error } = latest;
    // This gives another snapshot if one was first, such as that of another late result. The next round tells.
    latest = await chat.append(latest, {
      status,
      finishReason,
      error,
      turn: { ...turn, kept: undefined },
      base,
      state: { ...base.state, genkitChatBody: undefined, messages },
    });
  }
  // The chat has been deleted.
  return true;
}

/** Gives `undefined` unless the messages say that this call's outcome is unknown. */
function withResult(messages: Message[], result: ResponsePart): Message[] | undefined {
  const isUnknown = (part: ResponsePart) =>
    keyOfCall(part.toolResponse) === keyOfCall(result.toolResponse) &&
    readStamp(part).card?.errorText === OUTCOME_UNKNOWN;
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
