import type { UIMessage } from 'ai';
import { type AnswerMetadata, type AnswerReport, fingerprint, withMarks } from '../formats/answer-metadata';
import { readChatRecord, readVersions } from '../formats/chat-record';
import { type ChatView, ChatViewSchema } from '../formats/chat-wire';
import type { Verdict } from '../formats/command';
import { readStamp, readTurnStamp, type Stamp } from '../formats/stamp';
import { upgradeMessages } from '../formats/upgrade';
import { keyOfCall } from '../genkit/call-queue';
import { isRequest } from '../genkit/parts';
import type { Message, Part, Snapshot } from '../genkit/protocol';
import type { NeedsApproval } from '../translate/needs-approval';
import type { StepsOptions } from '../translate/steps';
import { readAppMetadata, Translator } from '../translate/translator';
import { read } from '../util/schema';
import { SKIP, toClosedCard } from './call-answers';
import type { LoadedChat } from './genkit-ui-message';
import { MessageBuilder } from './message-builder';
import { toStoredTurns, withoutRedone } from './stored-turns';
import { identityOf, isToolPart, type ToolPart, toolNameOf } from './ui-parts';

/** The chat as it was on the screen. Of a turn that is running, it holds what was there when the turn began. */
export function restore(snapshot: Snapshot, needsApproval?: NeedsApproval): UIMessage[] {
  const { state, status = 'completed', parentId } = snapshot;
  const record = readChatRecord(state);
  const isCompleted = status === 'completed';
  const messages = state?.messages?.slice(0, isCompleted ? undefined : record?.turn?.startsAt) ?? [];
  const { offset = 0, turnSnapshotId = snapshot.snapshotId } = readView(snapshot) ?? {};
  const turns = withoutRedone(toStoredTurns(upgradeMessages(messages), offset));
  const versions = readVersions(state);
  const takenIds = new Set<string>();

  /** A snapshot that is not completed cannot be continued. On Genkit's own route it adds at most a question. */
  function metadataOfLastAnswer(): AnswerMetadata {
    const artifacts = state?.artifacts?.length ? state.artifacts.map(fingerprint) : undefined;
    const unfinished = record && !isCompleted && { finished: false };
    return { snapshotId: isCompleted ? turnSnapshotId : parentId, ...(artifacts && { artifacts }), ...unfinished };
  }

  const restored = turns.flatMap((turn, index) => {
    const { stamp, answerId, replies, refused } = turn;
    const questions = refused
      ? turn.questions.map((question) => withMarks(question, { v: 1, refused }))
      : turn.questions;
    const next = turns[index + 1];
    const isCutShort = !next && !isCompleted;
    const isHidden = stamp && questions.length === 0;
    const isUnanswered = replies.length === 0 && (isCutShort || record);
    const version = versions.get(answerId);
    if (!answerId || isHidden || isUnanswered) {
      // Otherwise nothing on the screen would lead to the other versions.
      return version && !isCutShort ? questions.map((question) => withMarks(question, { version })) : questions;
    }

    // The chat server keeps refs unique. Any other may also be in an earlier page.
    if (offset > 0 && !replies.some((reply) => readStamp(reply).summary)) {
      for (const { toolRequest } of replies.flatMap(({ content }) => content)) {
        takenIds.add(toolRequest?.ref ?? '');
      }
    }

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
  const { revision, olderCursor, info, draft: messages } = readView(snapshot) ?? {};
  const draft = messages && restore({ ...snapshot, state: { ...state, messages } }, needsApproval).at(-1);
  return {
    messages: restore(snapshot, needsApproval),
    custom: state?.custom,
    artifacts: state?.artifacts ?? [],
    ...(olderCursor && { olderCursor }),
    ...(draft?.role === 'assistant' && { draft }),
    ...(revision && { revision }),
    ...(info && { info }),
  };
}

/** Plays a stored answer through the translator of a live one. `genkit` is what only the whole chat can tell. */
function restoreAnswer(replies: Message[], genkit: AnswerMetadata, options: StepsOptions): UIMessage {
  const builder = new MessageBuilder();
  const verdicts = new Map<string, Verdict>();
  function onResponse(toolCallId: string, response: Part): void {
    const { outcome, card } = readStamp(response);
    if (outcome === 'denied' || outcome === 'skipped') {
      verdicts.set(toolCallId, outcome === 'denied' ? { kind: 'deny', reason: card?.reason } : SKIP);
    }
  }
  const translator = new Translator((chunk) => builder.add(chunk), { ...options, onResponse });
  const { steps } = translator;
  const lastModelMessage = replies.findLast(({ role }) => role === 'model');
  let open: string[] = [];

  for (const message of replies) {
    steps.expectWritten(message.role, readStamp(message).written ?? []);
    if (message.role === 'model') {
      open = steps.completeMessage(message.content);
      // A live turn gets the metadata of the message that each request ends with.
      if (open.length > 0 || message === lastModelMessage) {
        builder.addMetadata(readAppMetadata(message));
      }
      continue;
    }
    steps.addChunk(message);
    // Calls that the user typed past stay open on the screen.
    if (open.length > 0 && !readTurnStamp(message) && !readStamp(message).isTypedPast) {
      steps.beginResume();
      open = [];
    }
  }

  if (genkit.finished === false) {
    steps.pause();
    for (const id of open) {
      builder.showRunning(id);
    }
    translator.addMetadata({ open, ...genkit });
  } else {
    translator.finish({}, { open, ...reportIn(replies), ...genkit });
  }
  const answer = builder.build(options.answerId);
  // No chunk can give a card a reason or a mark.
  const requests = replies.flatMap(({ content }) => content.filter(isRequest));
  const stamps = new Map(requests.map((part) => [keyOfCall(part.toolRequest), readStamp(part)]));
  const parts = answer.parts.map((part) => {
    if (!isToolPart(part)) {
      return part;
    }
    const card = withStampedFields(part, stamps.get(keyOfCall(identityOf(part))) ?? {});
    const verdict = verdicts.get(part.toolCallId);
    return verdict ? toClosedCard(card, verdict) : card;
  });
  return { ...answer, parts };
}

function withStampedFields(card: ToolPart, { approvalReason: reason, isDynamic }: Stamp): ToolPart {
  const { approval } = card;
  return Object.assign(
    card,
    reason && approval?.approved && { approval: { ...approval, reason } },
    isDynamic && { type: 'dynamic-tool', toolName: toolNameOf(card) },
  );
}

/** How the latest request of an answer on the chat server ended. */
function reportIn(replies: Message[]): AnswerReport {
  return replies.map((message) => readStamp(message).summary).findLast(Boolean) ?? {};
}
