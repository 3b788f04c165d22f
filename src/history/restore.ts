import type { UIMessage } from 'ai';
import type { AnswerMetadata } from '../formats/answer-metadata';
import { fingerprint } from '../formats/artifact-fingerprint';
import { readChatRecord, readVersions } from '../formats/chat-record';
import { type ChatView, ChatViewSchema } from '../formats/chat-wire';
import { markRefused } from '../formats/refusal';
import { readStamp } from '../formats/stamp';
import type { Snapshot } from '../genkit/protocol';
import type { NeedsApproval } from '../translate/needs-approval';
import { read } from '../util/schema';
import type { LoadedChat } from './genkit-ui-message';
import { restoreAnswer } from './restore-answer';
import { toStoredTurns, withoutRedone } from './stored-turns';

/** The chat as it was on the screen. Of a turn that is running, it holds what was there when the turn began. */
export function restore(snapshot: Snapshot, needsApproval?: NeedsApproval): UIMessage[] {
  const { state, status = 'completed', parentId } = snapshot;
  const record = readChatRecord(state);
  const isCompleted = status === 'completed';
  const messages = state?.messages?.slice(0, isCompleted ? undefined : record?.turn?.startsAt) ?? [];
  const { offset = 0 } = readView(snapshot) ?? {};
  const turns = withoutRedone(toStoredTurns(messages, offset));
  const versions = readVersions(state);
  const takenIds = new Set<string>();

  /** A snapshot that is not completed cannot be continued. On Genkit's own route it adds at most a question. */
  function metadataOfLastAnswer(): AnswerMetadata {
    const artifacts = state?.artifacts?.length ? state.artifacts.map(fingerprint) : undefined;
    const unfinished = record && !isCompleted && { finished: false };
    return { snapshotId: isCompleted ? snapshot.snapshotId : parentId, ...(artifacts && { artifacts }), ...unfinished };
  }

  const restored = turns.flatMap((turn, index) => {
    const { stamp, answerId, replies, refused } = turn;
    const questions = refused ? turn.questions.map((question) => markRefused(question, refused)) : turn.questions;
    const next = turns[index + 1];
    const isCutShort = !next && !isCompleted;
    const isHidden = stamp && questions.length === 0;
    const isUnanswered = replies.length === 0 && (isCutShort || record);
    if (!answerId || isHidden || isUnanswered) {
      return questions;
    }

    // The chat server keeps refs unique. Any other may also be in an earlier page.
    if (offset > 0 && !replies.some((reply) => readStamp(reply).summary)) {
      for (const { toolRequest } of replies.flatMap(({ content }) => content)) {
        takenIds.add(toolRequest?.ref ?? '');
      }
    }

    const version = versions.get(answerId);
    const refusedReply = replies.map((reply) => readStamp(reply).refused).findLast(Boolean);
    const genkit = {
      ...(refusedReply && { refused: refusedReply }),
      ...(next ? { snapshotId: next.stamp?.base } : metadataOfLastAnswer()),
      ...(record && { chatServer: true }),
      ...(version && { version }),
    };
    return [...questions, restoreAnswer(replies, genkit, { answerId, takenIds, needsApproval })];
  });
  return [...(turns[0]?.stamp?.greeting ?? []), ...restored];
}

export function readView({ genkitChat }: Snapshot): ChatView | undefined {
  return read(ChatViewSchema, genkitChat);
}

export function toLoadedChat(snapshot: Snapshot, needsApproval?: NeedsApproval): LoadedChat {
  const { state } = snapshot;
  const { revision, olderCursor, draft: messages } = readView(snapshot) ?? {};
  const draft = messages && restore({ ...snapshot, state: { ...state, messages } }, needsApproval).at(-1);
  return {
    messages: restore(snapshot, needsApproval),
    custom: state?.custom,
    artifacts: state?.artifacts ?? [],
    ...(olderCursor && { olderCursor }),
    ...(draft?.role === 'assistant' && { draft }),
    ...(revision && { revision }),
  };
}
