// Reading and changing a snapshot's header, and how one snapshot follows from the one before.

import { createHash } from 'node:crypto';
import type { AnswerReport } from '../../formats/answer-metadata';
import type { ChatRecord, TurnInStore } from '../../formats/chat-record';
import { NO_CHAT, RUNNING } from '../../formats/ids';
import type { GenkitChatError } from '../../genkit/errors';
import type { Message } from '../../genkit/protocol';
import type { Ending } from '../agent/run';
import { toWireError } from '../errors';
import type { Head, Header } from '../store';
import { lastReportIn, withReport } from '../stored-answer';

export function turnOf(header: Header | undefined): TurnInStore | undefined {
  return header?.record?.turn;
}

export function isRunning(header: Header | undefined, token = turnOf(header)?.token): boolean {
  return header?.status === 'pending' && token !== undefined && turnOf(header)?.token === token;
}

/** A turn that goes on in an earlier answer may have added nothing, so the message before its own counts too. */
export function offsetOfAnswer(running: Header): number {
  return Math.max((turnOf(running)?.startsAt ?? 0) - 1, 0);
}

/** The snapshot that a header's turn has written. Those of `updateChat` come after it, and count as the same turn. */
export function originOf(header: Header): NonNullable<ChatRecord['amends']> {
  const { snapshotId, createdAt, parentId, record } = header;
  return record?.amends ?? { snapshotId, createdAt, parentId };
}

/** A snapshot's id alone recurs once its chat has been deleted. */
function nameIncarnation({ createdAt, snapshotId }: Pick<Header, 'createdAt' | 'snapshotId'>): string {
  return `${Date.parse(createdAt)}.${snapshotId}`;
}

/** A client skips a replay's chunks by their count, so each takeover begins a stream of its own. */
export function attemptOf(header: Header): number {
  return turnOf(header)?.recovery?.takeovers ?? 0;
}

export function revisionOf(head: Header | undefined): string {
  if (!head) {
    return NO_CHAT;
  }
  const phase = isRunning(head) ? RUNNING + turnOf(head)?.token?.slice(0, 8) : (head.status ?? 'completed');
  return `${[phase, head.record?.changeId ?? []].flat().join('-')}.${nameIncarnation(originOf(head))}`;
}

/** Whether a revision is one of this snapshot, at any time of its turn. */
export function isRevisionOf(revision: string | undefined, header: Header): boolean {
  return revision?.endsWith(`.${nameIncarnation(originOf(header))}`) ?? false;
}

export function withHeartbeat(head: Head): Header {
  const now = new Date(head.readAt).toISOString();
  return { ...head, updatedAt: now, heartbeatAt: now };
}

export function withTurn(header: Header, fields: Partial<TurnInStore>): Header {
  const { record } = header;
  return record?.turn ? { ...header, record: { ...record, turn: { ...record.turn, ...fields } } } : header;
}

/** Notes that the turn has written from `offset` on. */
export function withKept(header: Header, offset: number): Header {
  const kept = turnOf(header)?.kept;
  return kept !== undefined && offset < kept ? withTurn(header, { kept: offset }) : header;
}

/** It is `completed` even after Stop or a failure, since Genkit goes on from no other kind. */
export function closedHeader(header: Header, ending: Ending): Header {
  const ended = withTurn(header, {
    startsAt: undefined,
    heartbeatMs: undefined,
    isStopRequested: undefined,
    steeredBy: undefined,
  });
  return { ...ended, status: 'completed', heartbeatAt: undefined, ...toEndFields(ending) };
}

/** Whether an approval or a Retry may continue an answer that has ended so. */
export function canGoOn(ending: Ending): boolean {
  return (
    ending.kind !== 'finished' || ending.isSteered || ['interrupted', 'length'].includes(ending.finishReason ?? '')
  );
}

export function closedMessages(messages: Message[], ending: Ending): Message[] {
  if (ending.kind === 'finished') {
    return messages;
  }
  const mark = ending.kind === 'stopped' ? { stopped: true } : reportOnError(ending.error);
  return withReport(messages, { ...lastReportIn(messages), ...mark });
}

export function toEndFields(ending: Ending): Pick<Header, 'finishReason' | 'error'> {
  switch (ending.kind) {
    case 'finished':
      return { finishReason: ending.finishReason };
    case 'stopped':
      return { finishReason: 'aborted' };
    case 'failed':
      return { finishReason: 'failed', error: toWireError(ending.error) };
  }
}

/** False once the chat has been deleted, even if a new one has a snapshot with the same id. */
export function isSameSnapshot<Read extends Header>(read: Read | undefined, earlier: Header): read is Read {
  return read !== undefined && nameIncarnation(read) === nameIncarnation(earlier);
}

/** How many messages two lists begin with. No stored message is changed in place, so the same object means the same. */
export function sharedLength(before: Message[], after: Message[]): number {
  const firstChanged = after.findIndex((message, index) => message !== before[index]);
  return firstChanged < 0 ? after.length : firstChanged;
}

/** Every instance derives the same id for the turn after a snapshot, so whoever creates it holds the chat's lock. */
export function idOfTurnAfter(chatId: string, latest: Head | undefined): string {
  const hash = createHash('sha256')
    .update(JSON.stringify([chatId, latest?.snapshotId]))
    .digest('hex');
  // Shaped as the UUIDs that Genkit gives a store.
  return hash.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}

export function reportOnError({ message, reason }: GenkitChatError): AnswerReport {
  return { error: message, ...(reason && { errorReason: reason }), finishReason: 'error' };
}
