import type { Usage } from '../../../formats/answer-summary';
import type { ChatState } from '../../../formats/chat-record';
import { reportedError } from '../../../genkit/errors';
import type { AgentChunk, AgentInput, Message, SessionState } from '../../../genkit/protocol';
import { copyAsJson, fieldsOf } from '../../../util/json';
import { whenAborted, within } from '../../../util/waiting';
import type { ErrorMask } from '../errors';
import type { TurnPlan } from '../plan/plan-turn';
import type { ChatSnapshot } from '../store/snapshots';
import type { StoredChat } from '../store/stored-chat';
import { lastReplyIndex, lastSummaryOf, type TurnEnding, withSummary } from '../store/stored-turn';
import type { ChatAgent } from './chat-agent';
import { Draft } from './draft';
import { withoutRefused, withRefusalMarked } from './prompt';

/** How long a tool that is running at Stop has to finish. */
export const TOOL_GRACE_MS = 3000;
/** How much longer the agent itself has to return. */
const AGENT_GRACE_MS = 500;

/** Marks the chunk that takes an attempt back. It travels as a model chunk, to keep its place among them. */
export const DISCARD = 'genkitChatDiscard';

export interface RunOutlets {
  errors: ErrorMask;
  saveDraft(): Promise<void>;
  send(chunk: AgentChunk): void;
}

/** Genkit's session, as far as a draft reads it. */
export interface LiveSession {
  getCustom(): unknown;
  getArtifacts(): SessionState['artifacts'];
}

/** One run of the agent. Its middleware writes the draft, and whatever ends the run early aborts `signal`. */
export class AgentRun {
  readonly draft: Draft;
  /** Set once the agent has entered our middleware. */
  session: LiveSession | undefined;
  private readonly aborter = new AbortController();
  readonly signal = this.aborter.signal;
  private earlyEnd: { kind: 'stopped' } | { kind: 'failed'; cause: unknown } | undefined;
  private usage: Usage | undefined;
  private traceId: string | undefined;
  private finalState: ChatState | undefined;

  constructor(
    private readonly plan: TurnPlan,
    readonly outlets: RunOutlets,
  ) {
    this.draft = new Draft(plan.history, plan.input?.resume);
    ({ usage: this.usage, traceId: this.traceId } = lastSummaryOf(plan.history));
  }

  /** Never rejects. Afterwards nothing changes `state()`. */
  async run(agent: ChatAgent, chat: StoredChat): Promise<TurnEnding> {
    const { input } = this.plan;
    if (!input) {
      return { kind: 'finished', finishReason: 'stop' };
    }
    const running = this.runAgent(agent, chat, input).catch((error: unknown) => this.fail(error));
    const finishReason = await Promise.race([
      running,
      whenAborted(this.signal).then(() => within(TOOL_GRACE_MS + AGENT_GRACE_MS, running)),
    ]);

    const sessionState = this.sessionState();
    const { earlyEnd, draft } = this;
    // Chunks that are left now never passed `clientTransform`, so they are stored and not sent.
    draft.endStep();
    if (earlyEnd?.kind === 'failed' && draft.settled.at(-1)?.role !== 'model') {
      draft.settled = withRefusalMarked(draft.settled, statusOf(earlyEnd.cause), this.plan);
    }
    // An answer with nothing in it is still an answer.
    if (!earlyEnd && lastReplyIndex(draft.settled) < 0) {
      draft.settle([{ role: 'model', content: [] }]);
    }
    this.finalState = { messages: this.messages(), ...sessionState };
    if (earlyEnd?.kind === 'failed') {
      return { kind: 'failed', error: await this.outlets.errors.mask(earlyEnd.cause) };
    }
    return earlyEnd ?? { kind: 'finished', finishReason: finishReason ?? 'stop' };
  }

  stop(): void {
    this.endEarly({ kind: 'stopped' });
  }

  fail(cause: unknown): undefined {
    this.endEarly({ kind: 'failed', cause });
  }

  addUsage(usage: Usage | undefined): void {
    for (const [counter, count] of Object.entries(usage ?? {})) {
      const soFar = this.usage?.[counter];
      if (typeof count === 'number') {
        this.usage = { ...this.usage, [counter]: count + (typeof soFar === 'number' ? soFar : 0) };
      }
    }
  }

  /** The session as it would be stored if the turn ended now. */
  state(): ChatState {
    return this.finalState ?? { messages: this.messages(), ...this.sessionState() };
  }

  private messages(): Message[] {
    const { plan, usage, traceId } = this;
    return plan.input ? withSummary(this.draft.messages(), { usage, traceId }) : plan.history;
  }

  /** State that cannot be stored fails the turn, and the store keeps the last that could. */
  private sessionState(): Pick<SessionState, 'custom' | 'artifacts'> {
    const { session } = this;
    try {
      return session ? copyAsJson({ custom: session.getCustom(), artifacts: session.getArtifacts() }) : {};
    } catch (error) {
      this.fail(error);
      return {};
    }
  }

  private endEarly(end: NonNullable<AgentRun['earlyEnd']>): void {
    this.earlyEnd ??= end;
    this.aborter.abort();
  }

  private async runAgent(agent: ChatAgent, chat: StoredChat, input: AgentInput): Promise<ChatSnapshot['finishReason']> {
    const { custom, artifacts = [] } = this.plan.state;
    const history = withoutRefused(this.plan.history).map(withoutPendingOutputs);
    // The agent adds the message to the history itself.
    const state = {
      sessionId: chat.sessionId,
      custom,
      artifacts,
      messages: input.message ? history.slice(0, -1) : history,
    };
    const result = await agent.run(this, copyAsJson(input), state, {
      context: chat.options.context,
      onChunk: (chunk) => this.send(chunk),
      onTraceStart: ({ traceId }) => {
        this.traceId = traceId;
      },
    });
    if (result.finishReason === 'failed') {
      throw reportedError(result.error);
    }
    if (!this.session) {
      throw this.outlets.errors.misconfigured(
        `Give the agent "${agent.name}" the chat server's middleware: \`use: chats.middleware()\`.`,
      );
    }
    // Genkit has checked the result against its own schema.
    return result.finishReason as ChatSnapshot['finishReason'];
  }

  /** Takes a chunk that has passed the agent's `clientTransform`. Its `turnEnd` names a snapshot that was never stored. */
  private send({ modelChunk, customPatch, artifact }: AgentChunk): void {
    if (this.finalState || (modelChunk && !this.session)) {
      return;
    }
    if (modelChunk?.custom === DISCARD) {
      this.outlets.send({ genkitChat: { discardsAttempt: true } });
    } else if (modelChunk ?? customPatch ?? artifact) {
      this.outlets.send({ modelChunk, customPatch, artifact });
    }
  }
}

/** The resume holds every response whole. Genkit would rebuild these from their output alone. */
function withoutPendingOutputs(message: Message): Message {
  const content = message.content.map((part) => {
    if (!part.toolRequest || !part.metadata) {
      return part;
    }
    const { pendingOutput: _, ...metadata } = part.metadata;
    return { ...part, metadata };
  });
  return { ...message, content };
}

function statusOf(cause: unknown): { status: string } {
  const { status = 'INTERNAL', message } = fieldsOf(cause);
  // Genkit looks up a message's resources before each model call, so an unknown one would fail every later turn.
  const isUnknownResource = status === 'NOT_FOUND' && String(message).includes('matching resource');
  return { status: isUnknownResource ? 'INVALID_ARGUMENT' : String(status) };
}
