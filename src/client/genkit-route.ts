// A command as Genkit's own route takes it, with all the detours that this needs.

import { readAnswerMetadata } from '../formats/answer-metadata';
import { snapshotBefore } from '../formats/ids';
import type { TurnStamp } from '../formats/stamp';
import type { StreamEnd, StreamListener } from '../genkit/agent-stream';
import { GenkitChatError, toChatError } from '../genkit/errors';
import { getSnapshot, lastCompleted } from '../genkit/get-snapshot';
import type { AgentInput, Message, SessionState, Snapshot } from '../genkit/protocol';
import { findOpenCalls, type OpenCall } from '../history/call-answers';
import { rebuildState, toPlainResponse, withCallsOpen } from '../history/client-state';
import { beforeOpenCalls, type OpenQuestions } from '../history/next-turn';
import { packQuestions } from '../history/questions';
import { restore } from '../history/restore';
import { toResume, toSkippingResponses } from '../history/resume';
import { findUnstoredGreeting } from '../history/ui-messages';
import { isEqualJson } from '../util/json';
import { ignore } from '../util/waiting';
import { describeCommand } from './chat-route';
import type { Outgoing } from './command';
import type { LiveTurn } from './live-turn';
import { findStuckEdit, noteAsStored, noteAsUnstored } from './stuck-edit';

const MAX_HIDDEN_TURNS = 3;

type OutgoingAsk = Outgoing & { next: OpenQuestions };

export async function sendToGenkitRoute(outgoing: Outgoing, turn: LiveTurn): Promise<StreamEnd> {
  const { server } = outgoing;
  const mode = turn.config.stateManagement ?? (server === 'without-store' ? 'client' : server);
  if (mode === 'client') {
    return sendWithoutStore(outgoing, turn);
  }
  const withStore = await sendWithStore(outgoing, turn);
  if (mode || !isWrongMode(withStore)) {
    return withStore;
  }
  const withoutStore = await sendWithoutStore(outgoing, turn);
  return isWrongMode(withoutStore) ? withStore : withoutStore;
}

/** An agent refuses the wrong mode before it runs anything, often with the reason hidden. */
function isWrongMode({ kind, hasBegun }: StreamEnd): boolean {
  return kind === 'error-frame' && !hasBegun;
}

function sendWithStore(outgoing: Outgoing, turn: LiveTurn): Promise<StreamEnd> {
  const { next } = outgoing;
  if (next.kind !== 'ask') {
    // By session alone, so that a second tab's answer finds the call closed.
    return postWithStore(outgoing, turn, { data: { resume: toResume(next.calls) } });
  }
  const asking = new Asking({ ...outgoing, next }, turn);
  return unlessResponsesRefused(turn, asking.send(), () => {
    const again = asking.hasClosedCalls ? undefined : beforeOpenCalls(next);
    const record = { ...outgoing.record, isRedo: true };
    return again && new Asking({ ...outgoing, next: again, record }, turn).sendWithoutResponses();
  });
}

/** The route may turn out to be the chat server, so the command goes along, without the answers that `data` has. */
function postWithStore(
  { command }: Outgoing,
  turn: LiveTurn,
  { data, snapshotId, listener }: { data: AgentInput; snapshotId?: string; listener?: StreamListener },
): Promise<StreamEnd> {
  const { sessionId } = turn.route;
  const named = turn.config.branching !== false && snapshotId ? { snapshotId } : {};
  const genkitChat = { ...describeCommand(command, sessionId), answers: undefined };
  return turn.post({ data, init: { sessionId, ...named }, genkitChat }, listener);
}

/** Sends the user's questions to an agent that keeps its sessions. */
class Asking {
  /** True once a hidden turn has got the responses through. */
  hasClosedCalls = false;
  private readonly stamp: TurnStamp;
  private readonly message: Message;

  constructor(
    private readonly outgoing: OutgoingAsk,
    private readonly turn: LiveTurn,
  ) {
    this.stamp = toTurnStamp(outgoing);
    this.message = packQuestions(this.stamp);
  }

  async send(): Promise<StreamEnd> {
    const { next, record } = this.outgoing;
    if (!record.isRedo) {
      noteAsUnstored(next.questions);
    }
    const outcome = (await this.fromNamedSnapshot(next.skipped)) ?? (await this.fromLatestSnapshot());
    if (outcome.kind === 'finished' && !this.turn.isOnChatServer) {
      noteAsStored(next.questions);
    }
    return outcome;
  }

  /** A turn by session alone continues the latest snapshot, which may hold what the screen no longer shows. */
  private async fromLatestSnapshot(): Promise<StreamEnd> {
    const { next, record, command } = this.outgoing;
    const { config, route } = this.turn;
    if (this.namedSnapshot() === undefined && !record.isRedo && next.skipped.length === 0) {
      return this.ask([]);
    }
    // The snapshot route is optional; without it the screen is all that we know.
    const { snapshot } = (await getSnapshot(config, route.post, { sessionId: route.sessionId }).catch(ignore)) ?? {};
    if (record.isRedo && !this.stamp.base && config.branching !== false) {
      const completed = snapshot && (await lastCompleted(config, route.post, snapshot));
      const isEdit = command.kind === 'redo' && Boolean(command.isEdit);
      const refusal = findStuckEdit(next.questions, completed && restore(completed), { isEdit });
      if (refusal) {
        this.turn.withdraw();
        throw refusal;
      }
    }
    return this.ask(snapshot ? this.findCallsOpenIn(snapshot) : next.skipped);
  }

  async sendWithoutResponses(): Promise<StreamEnd> {
    return (await this.fromNamedSnapshot([])) ?? this.ask([]);
  }

  private namedSnapshot(): string | undefined {
    const { next, record } = this.outgoing;
    const [first] = next.questions;
    if (this.turn.config.branching === false) {
      return undefined;
    }
    return (
      this.stamp.base ?? (record.isRedo && first ? snapshotBefore(this.turn.route.sessionId, first.id) : undefined)
    );
  }

  /** Gives `undefined` if there is no snapshot to name, or if the store does not have it. */
  private async fromNamedSnapshot(open: OpenCall[]): Promise<StreamEnd | undefined> {
    const snapshotId = this.namedSnapshot();
    const outcome = snapshotId ? await this.ask(open, snapshotId) : undefined;
    if (!outcome || outcome.kind === 'finished' || outcome.hasBegun || this.turn.isOnChatServer) {
      return outcome;
    }
    const { status } = outcome.error;
    // A plain store may refuse the id that only `rewindable` knows with any status. `rewindable` fails as UNAVAILABLE.
    const isUnknownId = !this.stamp.base && outcome.kind === 'failed' && status !== 'UNAVAILABLE';
    return status === 'NOT_FOUND' || isUnknownId ? undefined : outcome;
  }

  /** Genkit takes a message or a resume, never both. Text rides in a response; a file needs a turn of its own. */
  private async ask(open: OpenCall[], snapshotId?: string, hiddenTurns = 0): Promise<StreamEnd> {
    const { message, stamp } = this;
    if (open.length === 0) {
      return this.post({ message }, snapshotId);
    }
    const texts = message.content.map((part) => part.text?.trimEnd());
    if (texts.every(Boolean)) {
      return this.post({ resume: { respond: toSkippingResponses(open, stamp, texts.join('\n\n')) } }, snapshotId);
    }
    if (hiddenTurns === MAX_HIDDEN_TURNS) {
      throw new GenkitChatError('ABORTED', 'Answer the call before you send a file.');
    }

    const respond = toSkippingResponses(open, { ...stamp, questions: [] });
    const hidden = await this.post({ resume: { respond } }, snapshotId, withoutModelOutput(this.turn));
    if (hidden.kind !== 'finished') {
      return hidden;
    }
    this.hasClosedCalls = true;
    const outcome = await this.ask(openCallsIn(hidden.result.message), hidden.result.snapshotId, hiddenTurns + 1);
    return { ...outcome, hasBegun: true };
  }

  private post(data: AgentInput, snapshotId: string | undefined, listener?: StreamListener): Promise<StreamEnd> {
    return postWithStore(this.outgoing, this.turn, { data, snapshotId, listener });
  }

  private findCallsOpenIn(snapshot: Snapshot): OpenCall[] {
    const stored = openCallsIn(snapshot.state?.messages?.findLast(({ role }) => role !== 'user'));
    const shown = this.outgoing.next.skipped;
    const requestsOf = (calls: OpenCall[]) => calls.map(({ part }) => [part.type, part.input]);
    // Where both mean the same calls, the screen also has their answers.
    return isEqualJson(requestsOf(stored), requestsOf(shown)) ? shown : stored;
  }
}

function toTurnStamp({ next: { earlier, questions }, record: { answerId } }: OutgoingAsk): TurnStamp {
  const lastAnswer = earlier.at(-1);
  const base = lastAnswer && readAnswerMetadata(lastAnswer).snapshotId;
  return { questions, answerId, base, greeting: findUnstoredGreeting(earlier) };
}

function withoutModelOutput(turn: LiveTurn): StreamListener {
  return {
    onSend: () => turn.onSend(),
    // A reload must not resume a stream that is not shown.
    onOpen: ({ isChatServer }) => turn.onOpen({ streamId: undefined, isChatServer }),
    onReconnecting: () => turn.onReconnecting(),
    onChunk: (chunk) => turn.onChunk({ ...chunk, modelChunk: undefined }),
  };
}

function openCallsIn(message: Message | undefined): OpenCall[] {
  return restore({ state: { messages: message && [message] } }).flatMap(findOpenCalls);
}

/** Sends a turn, with the whole state, to an agent that keeps nothing. */
function sendWithoutStore({ next, record }: Outgoing, turn: LiveTurn): Promise<StreamEnd> {
  // A continued answer's change replaces its last one, so it is measured from before that answer.
  const stateBefore = rebuildState(next.earlier);
  turn.updateRecord({ stateBefore });

  function post(data: AgentInput, state: SessionState, messages: Message[]): Promise<StreamEnd> {
    return turn.post({ data, init: { state: { ...state, messages, sessionId: turn.route.sessionId } } });
  }

  function ask({ questions, skipped }: OpenQuestions, state: SessionState): Promise<StreamEnd> {
    const history = state.messages ?? [];
    const skipping: Message = {
      role: 'tool',
      content: skipped.map(({ part, answer }) => toPlainResponse(part, answer)),
    };
    const message = packQuestions({ questions, answerId: record.answerId });
    return post({ message }, state, skipped.length > 0 ? [...withCallsOpen(history), skipping] : history);
  }

  if (next.kind !== 'ask') {
    const state = rebuildState([...next.earlier, next.answer]);
    return post({ resume: toResume(next.calls) }, state, withCallsOpen(state.messages ?? []));
  }
  return unlessResponsesRefused(turn, ask(next, stateBefore), () => {
    const again = beforeOpenCalls(next);
    return again && ask(again, rebuildState(again.earlier));
  });
}

/**
 * Sends questions that carry responses to open calls, and falls back if that is refused before anything ran.
 * A gateway or a model can refuse an answer, and Go refuses a skip or a denial that does not fit the tool's output
 * schema. Every later message would carry the same responses.
 */
async function unlessResponsesRefused(
  turn: LiveTurn,
  attempt: Promise<StreamEnd>,
  fallBack: () => Promise<StreamEnd> | undefined,
): Promise<StreamEnd> {
  const isRefused = await attempt.then(
    (outcome) => outcome.kind !== 'finished' && outcome.error.status === 'INVALID_ARGUMENT',
    // Any other HTTP error might answer a reconnect, and so come from a turn that has run.
    (error: unknown) => toChatError(error).httpStatus === 413,
  );
  return (isRefused && !turn.isShown && fallBack()) || attempt;
}
