import type { UIMessage } from 'ai';
import type { AnswerMetadata } from '../formats/answer-metadata';
import { fingerprintOf } from '../formats/artifact-fingerprint';
import { chatRecordOf, versionsOf } from '../formats/chat-record';
import { markRefused } from '../formats/refusal';
import { stampOf } from '../formats/stamp';
import type { Snapshot } from '../genkit/protocol';
import type { NeedsApproval } from '../translate/needs-approval';
import type { LoadedChat } from './genkit-ui-message';
import { restoreAnswer } from './restore-answer';
import { storedTurnsOf, withoutRedone } from './stored-turns';

/** The chat as it was on the screen. Of a turn that is running, it holds what was there when the turn began. */
export function restore(snapshot: Snapshot, needsApproval?: NeedsApproval): UIMessage[] {
  const { state, status = 'completed', parentId } = snapshot;
  const record = chatRecordOf(state);
  const isCompleted = status === 'completed';
  const messages = state?.messages?.slice(0, isCompleted ? undefined : record?.turn?.startsAt) ?? [];
  const turns = withoutRedone(storedTurnsOf(messages));
  const versions = versionsOf(state);
  const takenIds = new Set<string>();

  /** A snapshot that is not completed cannot be continued. On Genkit's own route it adds at most a question. */
  function metadataOfLastAnswer(): AnswerMetadata {
    const artifacts = state?.artifacts?.length ? state.artifacts.map(fingerprintOf) : undefined;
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

    const version = versions.get(answerId);
    const refusedReply = replies.map((reply) => stampOf(reply).refused).findLast(Boolean);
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

export function loadedChatOf(snapshot: Snapshot, needsApproval?: NeedsApproval): LoadedChat {
  const { custom, artifacts = [] } = snapshot.state ?? {};
  return { messages: restore(snapshot, needsApproval), custom, artifacts };
}
