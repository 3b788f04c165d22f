import type { UIMessage } from 'ai';
import { fieldsOf, isEqualJson, isRecord } from '../json';
import type { Message, PatchOperation, SessionState } from '../protocol';
import type { StateChange } from '../translate/answer-metadata';
import { applyPatch } from '../translate/apply-patch';
import { historyOf } from './history';
import { answerMetadataOf, isFinishedAnswer } from './ui-parts';

/** A state this small is stored whole, so that it outlives the removal of earlier messages. */
const SMALL_STATE_LENGTH = 256;

/** The state of an agent without a store, as of the last finished answer among `messages`. */
export function stateOf(messages: UIMessage[]): SessionState {
  const history: Message[] = [];
  let rest: unknown = {};
  let unanswered: UIMessage[] = [];
  for (const message of messages) {
    if (message.role === 'system') history.push(...historyOf(message));
    if (message.role === 'user') unanswered.push(message);
    if (!isFinishedAnswer(message)) continue;

    const { change } = answerMetadataOf(message);
    if (change) {
      history.splice(history.length - change.drop, change.drop, ...change.messages);
      try {
        rest = applyPatch(rest, change.patch);
      } catch {
        // The app has removed the answer that this patch builds on. The chat goes on with the state so far.
      }
    } else {
      history.push(...[...unanswered, message].flatMap(historyOf));
    }
    unanswered = [];
  }
  return { ...fieldsOf(rest), messages: history };
}

export function changeBetween(before: SessionState, after: SessionState): StateChange {
  const { messages: old = [], ...restBefore } = before;
  const { messages: current = [], sessionId: _, ...rest } = after;
  let kept = 0;
  while (kept < old.length && isEqualJson(old[kept], current[kept])) kept++;

  const isSmall = JSON.stringify(rest).length < SMALL_STATE_LENGTH;
  return {
    drop: old.length - kept,
    messages: current.slice(kept),
    patch: diff(isSmall ? undefined : restBefore, rest, ''),
  };
}

/** Follows objects and growing arrays; anything else that differs is replaced. */
function diff(from: unknown, to: unknown, path: string): PatchOperation[] {
  if (isEqualJson(from, to)) return [];
  if (to === undefined) return [{ op: 'remove', path }];
  if (Array.isArray(from) && Array.isArray(to) && from.length <= to.length) {
    return to.flatMap((item, index) => diff(from[index], item, `${path}/${index}`));
  }
  if (!isRecord(from) || !isRecord(to)) return [{ op: from === undefined ? 'add' : 'replace', path, value: to }];
  return Object.keys({ ...from, ...to }).flatMap((key) =>
    diff(from[key], to[key], `${path}/${key.replace(/~/g, '~0').replace(/\//g, '~1')}`),
  );
}
