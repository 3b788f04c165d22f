// A turn in the store: `pending` with a draft while it runs, and `completed` however it ends.
// The draft is always a valid answer, so Stop, failure and a crash all end a turn by closing it as it is.
import { createHash } from 'node:crypto';
import type { AnswerSummary } from '../../../formats/answer-summary';
import { type ChatState, chatRecordOf, type TurnInStore } from '../../../formats/chat-record';
import type { ChatResult } from '../../../formats/chat-wire';
import { stampOf, turnStampOf, withStamp } from '../../../formats/stamp';
import { reportedError } from '../../../genkit/errors';
import type { GenkitChatError } from '../../../genkit/genkit-chat-error';
import type { AgentResult, Message } from '../../../genkit/protocol';
import { toWireError } from '../errors';
import type { ChatSnapshot } from './snapshots';

export type TurnEnding =
  | { kind: 'finished'; finishReason: ChatSnapshot['finishReason'] }
  | { kind: 'stopped' }
  | { kind: 'failed'; error: GenkitChatError };

/** Every instance derives the same id for the turn after a snapshot, so whoever creates it holds the chat's lock. */
export function idOfTurnAfter(sessionId: string, latest: ChatSnapshot | undefined): string {
  const hash = createHash('sha256')
    .update(JSON.stringify([sessionId, latest?.snapshotId]))
    .digest('hex');
  // Shaped as the UUIDs that Genkit gives a store.
  return hash.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}

export function turnOf(snapshot: ChatSnapshot | undefined): TurnInStore | undefined {
  return chatRecordOf(snapshot?.state)?.turn;
}

export function isRunning(snapshot: ChatSnapshot | undefined, token = turnOf(snapshot)?.token): boolean {
  return snapshot?.status === 'pending' && token !== undefined && turnOf(snapshot)?.token === token;
}

export function withTurn(snapshot: ChatSnapshot, fields: Partial<TurnInStore>): ChatSnapshot {
  const record = chatRecordOf(snapshot.state);
  const turn = record?.turn && { ...record.turn, ...fields };
  return { ...snapshot, state: { ...snapshot.state, genkitChat: { v: 1, ...record, turn } } };
}

export function withDraft(snapshot: ChatSnapshot, draft: ChatState): ChatSnapshot {
  const now = new Date().toISOString();
  return { ...snapshot, state: { ...snapshot.state, ...draft }, updatedAt: now, heartbeatAt: now };
}

/** A switch of versions is stored as a turn with no output, and is the only one that is its own request. */
export function isSwitching(snapshot: ChatSnapshot): boolean {
  const turn = turnOf(snapshot);
  return isRunning(snapshot) && turn?.requestId === turn?.token;
}

/** It is `completed` even after Stop or a failure, since Genkit goes on from no other kind. */
export function completed(snapshot: ChatSnapshot): ChatSnapshot {
  const ended = withTurn(snapshot, { startsAt: undefined, heartbeatMs: undefined, isStopRequested: undefined });
  return { ...ended, status: 'completed', heartbeatAt: undefined };
}

export function closed(snapshot: ChatSnapshot, ending: TurnEnding): ChatSnapshot {
  if (ending.kind === 'finished') {
    return { ...completed(snapshot), finishReason: ending.finishReason };
  }
  const messages = snapshot.state?.messages ?? [];
  const mark = ending.kind === 'stopped' ? { stopped: true } : { error: ending.error.message };
  const state = { ...snapshot.state, messages: withSummary(messages, { ...lastSummaryOf(messages), ...mark }) };
  const outcome =
    ending.kind === 'stopped'
      ? ({ finishReason: 'aborted' } as const)
      : ({ finishReason: 'failed', error: toWireError(ending.error) } as const);
  return { ...completed({ ...snapshot, state }), ...outcome };
}

/** The last word of a closed turn's stream. */
export function resultOf(snapshot: ChatSnapshot, extra?: Omit<ChatResult, 'summary'>): AgentResult {
  const { sessionId, snapshotId, finishReason, error, state } = snapshot;
  const summary: AnswerSummary = {
    ...lastSummaryOf(state?.messages ?? []),
    // An answer without content has no message to carry these.
    ...(finishReason === 'aborted' && { stopped: true }),
    ...(error && { error: reportedError(error).message }),
  };
  return { sessionId, snapshotId, finishReason, error, genkitChat: { summary, ...extra } };
}

/** The result of a turn that ended with nothing stored. */
export function unstoredResultOf(ending: Exclude<TurnEnding, { kind: 'finished' }>): AgentResult {
  if (ending.kind === 'stopped') {
    return { finishReason: 'aborted', genkitChat: { summary: { stopped: true }, isStreamIncomplete: true } };
  }
  return {
    finishReason: 'failed',
    error: toWireError(ending.error),
    genkitChat: { summary: {}, isStreamIncomplete: true },
  };
}

export function lastSummaryOf(messages: Message[]): AnswerSummary {
  const reply = messages[lastReplyIndex(messages)];
  return (reply && stampOf(reply).summary) ?? {};
}

export function withSummary(messages: Message[], summary: AnswerSummary): Message[] {
  const index = lastReplyIndex(messages);
  const reply = messages[index];
  return reply ? messages.with(index, withStamp(reply, { summary })) : messages;
}

/** The last message of the last answer, or -1 if the last question has none. */
export function lastReplyIndex(messages: Message[]): number {
  const index = messages.findLastIndex(
    (message) => message.role === 'model' || message.role === 'tool' || turnStampOf(message),
  );
  const message = messages[index];
  // Another client's question has no stamp. Middleware adds its user messages only after a tool's.
  const isAskedAgain = message?.role === 'model' && messages.slice(index).some(({ role }) => role === 'user');
  return message && !turnStampOf(message) && !isAskedAgain ? index : -1;
}
