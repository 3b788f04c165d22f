import type { UIMessage } from 'ai';
import { readAnswerMetadata } from '../formats/answer-metadata';
import { snapshotBefore } from '../formats/ids';
import type { TurnStamp } from '../formats/stamp';
import type { StreamEnd, StreamListener } from '../genkit/agent-stream';
import { GenkitChatError } from '../genkit/errors';
import { getSnapshot } from '../genkit/get-snapshot';
import type { AgentInput, Message } from '../genkit/protocol';
import { findOpenCalls, type OpenCall } from '../history/call-answers';
import { type Ask, beforeOpenCalls } from '../history/next-turn';
import { packQuestions } from '../history/questions';
import { restore } from '../history/restore';
import { toSkippingResponses } from '../history/resume';
import { findGreeting } from '../history/ui-messages';
import { isEqualJson } from '../util/json';
import type { GenkitChatTransportConfig } from './config';
import type { LiveTurn } from './live-turn';
import { storedOpeningIds } from './opening-questions';
import type { Plan } from './plan';
import { isTooLarge, unlessResponsesRefused } from './refused-responses';

const MAX_HIDDEN_TURNS = 3;

type AskPlan = Plan & { next: Ask };

/** Sends the user's questions to an agent that keeps its sessions. */
export async function askWithStore(
  plan: AskPlan,
  turn: LiveTurn,
  config: GenkitChatTransportConfig,
): Promise<StreamEnd> {
  const asking = new Asking(plan, turn, config);
  if (plan.server === 'chat-server') {
    return asking.onChatServer();
  }
  return unlessResponsesRefused(turn, asking.onGenkitRoute(), () => {
    const next = asking.hasClosedCalls ? undefined : beforeOpenCalls(plan.next);
    const record = { ...plan.record, isRedo: true };
    return next && new Asking({ ...plan, next, record }, turn, config).withoutResponses();
  });
}

class Asking {
  /** True once a hidden turn has got the responses through. */
  hasClosedCalls = false;
  private readonly stamp: TurnStamp;
  private readonly message: Message;

  constructor(
    private readonly plan: AskPlan,
    private readonly turn: LiveTurn,
    private readonly config: GenkitChatTransportConfig,
  ) {
    this.stamp = readStamp(plan);
    this.message = packQuestions(this.stamp);
  }

  /** The chat server takes responses and a message together, and finds the place to go back to itself. */
  async onChatServer(): Promise<StreamEnd> {
    const { skipped } = this.plan.next;
    const resume = skipped.length > 0 ? { respond: toSkippingResponses(skipped, {}) } : undefined;
    try {
      return await this.post({ message: this.message, resume }, undefined);
    } catch (error) {
      if (!resume || !isTooLarge(error)) {
        throw error;
      }
      // An answer that is too large would travel with every later message. Without it, the server skips the calls.
      return this.post({ message: this.message }, undefined);
    }
  }

  async onGenkitRoute(): Promise<StreamEnd> {
    const { next, record } = this.plan;
    const outcome = await this.fromNamedSnapshot(next.skipped);
    if (outcome) {
      return outcome;
    }
    const mayDiffer = this.namedSnapshot() !== undefined || record.isRedo || next.skipped.length > 0;
    // The snapshot route is optional; without it the screen is all that we know.
    return this.ask(mayDiffer ? await this.callsOpenOnServer().catch(() => next.skipped) : []);
  }

  async withoutResponses(): Promise<StreamEnd> {
    return (await this.fromNamedSnapshot([])) ?? this.ask([]);
  }

  private namedSnapshot(): string | undefined {
    const { next, record } = this.plan;
    const [first] = next.questions;
    if (this.config.branching === false) {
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
      return this.post(
        { resume: { respond: toSkippingResponses(open, { turn: stamp, userMessage: texts.join('\n\n') }) } },
        snapshotId,
      );
    }
    if (hiddenTurns === MAX_HIDDEN_TURNS) {
      throw new GenkitChatError('ABORTED', 'Answer the call before you send a file.');
    }

    const respond = toSkippingResponses(open, { turn: { ...stamp, questions: [] } });
    const hidden = await this.post({ resume: { respond } }, snapshotId, withoutModelOutput(this.turn));
    if (hidden.kind !== 'finished') {
      return hidden;
    }
    this.hasClosedCalls = true;
    const outcome = await this.ask(openCallsIn(hidden.result.message), hidden.result.snapshotId, hiddenTurns + 1);
    return { ...outcome, hasBegun: true };
  }

  private post(data: AgentInput, snapshotId: string | undefined, listener?: StreamListener): Promise<StreamEnd> {
    const named = this.config.branching !== false && snapshotId ? { snapshotId } : {};
    const init = { sessionId: this.turn.route.sessionId, ...named };
    const { intent } = this.plan;
    const openingIds = intent.lastAnswer ? undefined : storedOpeningIds(init.sessionId);
    return this.turn.post({ data, init, genkitChat: { ...intent, openingIds } }, listener);
  }

  /** A turn by session alone continues the latest snapshot, whose open calls the screen may no longer show. */
  private async callsOpenOnServer(): Promise<OpenCall[]> {
    const { post, sessionId } = this.turn.route;
    const { snapshot } = await getSnapshot(this.config, post, { sessionId });
    const stored = openCallsIn(snapshot.state?.messages?.findLast(({ role }) => role !== 'user'));
    const shown = this.plan.next.skipped;
    const requestsOf = (calls: OpenCall[]) => calls.map(({ part }) => [part.type, part.input]);
    // Where both mean the same calls, the screen also has their answers.
    return isEqualJson(requestsOf(stored), requestsOf(shown)) ? shown : stored;
  }
}

function readStamp({ next: { earlier, questions }, record }: AskPlan): TurnStamp {
  const lastAnswer = earlier.at(-1);
  const isFirstTurn = !earlier.some(({ role }) => role === 'user');
  const greeting: UIMessage[] = isFirstTurn ? findGreeting(earlier) : [];
  const base = lastAnswer && readAnswerMetadata(lastAnswer).snapshotId;
  return { questions, answerId: record.answerId, base, ...(greeting.length > 0 && { greeting }) };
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
