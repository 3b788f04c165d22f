// The state of an agent without a store, which lives in the metadata of its answers.
import type { UIMessage } from 'ai';
import { readAnswerMetadata, type StateChange } from '../formats/answer-metadata';
import type { CallAnswer } from '../formats/command';
import { applyPatch } from '../genkit/apply-patch';
import type { Message, Part, PatchOperation, ResponsePart, SessionState } from '../genkit/protocol';
import { fieldsOf, isEqualJson, isRecord } from '../util/json';
import { readAnswer, toOutput, toVerdict } from './call-answers';
import { toSignedContent } from './content';
import { isKeptAnswer } from './ui-messages';
import { identityOf, isForModel, isInterrupt, isToolPart, splitSteps, type ToolPart, type UIPart } from './ui-parts';

/** A state this small is stored whole, so that it outlives the removal of earlier messages. */
const SMALL_STATE_LENGTH = 256;

/** The state as of the last finished answer among `messages`. */
export function rebuildState(messages: UIMessage[]): SessionState {
  const history: Message[] = [];
  const unanswered: UIMessage[] = [];
  let rest: unknown = {};
  for (const message of messages) {
    if (message.role === 'system') {
      history.push(...toHistory(message));
    }
    if (message.role === 'user') {
      unanswered.push(message);
    }
    if (!isKeptAnswer(message)) {
      continue;
    }

    const questions = unanswered.splice(0);
    const { change } = readAnswerMetadata(message);
    if (change) {
      history.splice(history.length - change.drop, change.drop, ...change.messages);
      rest = patchIfItFits(rest, change.patch);
    } else {
      history.push(...[...questions, message].flatMap(toHistory));
    }
  }
  return { ...fieldsOf(rest), messages: history };
}

function patchIfItFits(state: unknown, patch: PatchOperation[]): unknown {
  try {
    return applyPatch(state, patch);
  } catch {
    // The app has removed the answer that this patch builds on. The chat goes on with the state so far.
    return state;
  }
}

export function changeBetween(before: SessionState, after: SessionState): StateChange {
  const { messages: oldMessages = [], ...oldRest } = before;
  const { messages = [], sessionId: _, ...rest } = after;
  const firstChanged = oldMessages.findIndex((message, index) => !isEqualJson(message, messages[index]));
  const kept = firstChanged < 0 ? oldMessages.length : firstChanged;
  const isSmall = JSON.stringify(rest).length < SMALL_STATE_LENGTH;
  return {
    drop: oldMessages.length - kept,
    messages: messages.slice(kept),
    patch: diff(isSmall ? undefined : oldRest, rest, ''),
  };
}

/** Follows objects and growing arrays, and replaces anything else. The library's diff would cost the client 1 kB. */
function diff(from: unknown, to: unknown, path: string): PatchOperation[] {
  if (isEqualJson(from, to)) {
    return [];
  }
  if (to === undefined) {
    return [{ op: 'remove', path }];
  }
  if (Array.isArray(from) && Array.isArray(to) && from.length <= to.length) {
    return to.flatMap((item, index) => diff(from[index], item, `${path}/${index}`));
  }
  if (isRecord(from) && isRecord(to)) {
    const pathOf = (key: string) => `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
    return Object.keys({ ...from, ...to }).flatMap((key) => diff(from[key], to[key], pathOf(key)));
  }
  return [{ op: from === undefined ? 'add' : 'replace', path, value: to }];
}

/** A UI message as valid history: a model message for each step, and a response for each call. */
export function toHistory(message: UIMessage): Message[] {
  const { role, parts } = message;
  const messages =
    role === 'assistant'
      ? toAnswerHistory(message)
      : [{ role, content: parts.filter(isForModel).flatMap(toSignedContent) }];
  return messages.filter(({ content }) => content.length > 0);
}

function toAnswerHistory(message: UIMessage): Message[] {
  const { restarting } = readAnswerMetadata(message);
  return splitSteps(message.parts).flatMap((step): Message[] => {
    const calls = step.filter(isToolPart);
    return [
      { role: 'model', content: step.flatMap(calls.some(isInterrupt) ? contentBesideInterrupts : toSignedContent) },
      { role: 'tool', content: calls.map((part) => toPlainResponse(part, readAnswer(part, restarting))) },
    ];
  });
}

/** A resume takes the result of a call that ran beside an interrupt from its request. */
function contentBesideInterrupts(part: UIPart): Part[] {
  const content = toSignedContent(part);
  if (!isToolPart(part) || isInterrupt(part)) {
    return content;
  }
  return content.map((request) => ({ ...request, metadata: { ...request.metadata, pendingOutput: part.output } }));
}

/** Takes back the responses that `toHistory` gave to calls that are still open. */
export function withCallsOpen(history: Message[]): Message[] {
  return history.at(-1)?.role === 'tool' ? history.slice(0, -1) : history;
}

/** No restore reads a history that is made from the screen, so this one needs no stamp. */
export function toPlainResponse(part: ToolPart, answer: CallAnswer | undefined): ResponsePart {
  return { toolResponse: { ...identityOf(part), output: toOutput(toVerdict(answer)) } };
}
