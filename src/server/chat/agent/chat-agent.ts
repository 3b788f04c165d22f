import { randomUUID } from 'node:crypto';
import type { ActionContext } from 'genkit';
import type { Agent, SessionSnapshot, SessionStore } from 'genkit/beta';
import { reportedError } from '../../../genkit/errors';
import type { AgentInput, Message, SessionState } from '../../../genkit/protocol';
import { appMetadataOf } from '../../../translate/translator';
import { copyAsJson } from '../../../util/json';
import { ignore, whenAborted, within } from '../../../util/waiting';
import type { ErrorMask } from '../errors';
import type { ChatSnapshot } from '../store/snapshot-header';
import type { ChatRef } from '../store/turn-store';
import { type AgentRun, type Ending, TOOL_GRACE_MS } from './agent-run';
import { Generation } from './generation';
import { withoutRefused } from './prompt';
import { type Scope, scope } from './scope';
import type { DraftStore } from './tool-call';

/** How much longer than its tools the agent itself has to return after a Stop. */
const AGENT_GRACE_MS = 500;

/**
 * The store that the agent is given. In a turn the server does the storing, so the agent reads a snapshot that the
 * server has prepared, and its own save goes nowhere. At any other time it is the app's store.
 */
export function storeForAgent<State>(store: SessionStore<State>): SessionStore<State> {
  return {
    async getSnapshot(options) {
      const prepared = scope.getStore()?.prepared;
      if (!prepared || prepared.snapshotId !== options.snapshotId) {
        return store.getSnapshot(options);
      }
      // It holds this agent's own state.
      return prepared as SessionSnapshot<State>;
    },
    async saveSnapshot(snapshotId, mutator, options) {
      return scope.getStore()?.prepared
        ? (snapshotId ?? randomUUID())
        : store.saveSnapshot(snapshotId, mutator, options);
    },
    ...(store.onSnapshotStateChange && { onSnapshotStateChange: store.onSnapshotStateChange.bind(store) }),
  };
}

/** The app's Genkit agent, as the chat server drives it. */
export class ChatAgent {
  readonly name: string;
  private isChecked = false;

  constructor(
    private readonly agent: Agent,
    private readonly errors: ErrorMask,
  ) {
    this.name = agent.__action.name;
  }

  async assertUsesOurStore(context: ActionContext): Promise<void> {
    this.isChecked ||= (await this.read(undefined, context).catch(ignore)) !== undefined;
    if (!this.isChecked) {
      throw this.errors.misconfigured(`Give the agent "${this.name}" the chat server's store: \`store: chats.store\`.`);
    }
  }

  /** Applies the agent's `clientTransform.state`, which only its `getSnapshotData` knows. */
  async transformState(
    { sessionId, messages, custom, artifacts }: SessionState,
    context: ActionContext,
  ): Promise<SessionState> {
    await this.assertUsesOurStore(context);
    return (await this.read({ sessionId, messages, custom, artifacts }, context))?.state ?? {};
  }

  /** Never rejects. */
  async run(run: AgentRun, chat: ChatRef, store: DraftStore): Promise<Ending> {
    const { input } = run.job;
    const running = input && this.runAgent(run, chat, store, input).catch((error: unknown) => run.fail(error));
    const givenUp = whenAborted(run.signal).then(() => running && within(TOOL_GRACE_MS + AGENT_GRACE_MS, running));
    return run.end(await Promise.race([running, givenUp]));
  }

  /** The answer's last message as the client got it, with as much of its metadata as `clientTransform.state` lets out. */
  async shownMessageOf(run: AgentRun, context: ActionContext): Promise<Message> {
    const lastSpoken = ({ messages = [] }: SessionState) => messages.findLast(({ role }) => role !== 'tool');
    const last = lastSpoken(run.state());
    if (last?.role !== 'model' || Object.keys(appMetadataOf(last)).length === 0) {
      return run.sent.message();
    }
    const shown = await this.transformState({ ...run.job.state, ...run.state() }, context);
    return { ...run.sent.message(), metadata: appMetadataOf(lastSpoken(shown)) };
  }

  private async runAgent(run: AgentRun, { chatId: sessionId, context }: ChatRef, store: DraftStore, input: AgentInput) {
    const { custom, artifacts = [], messages = [] } = run.job.state;
    const history = withoutRefused(messages).map(withoutPendingOutputs);
    // The agent adds the message to the history itself.
    const prepared = prepare({
      sessionId,
      custom,
      artifacts,
      messages: input.message ? history.slice(0, -1) : history,
    });
    const generate: Scope['generate'] = (hookContext, next, session) => {
      run.session = session();
      return new Generation(run, store, hookContext).run(next);
    };
    // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
    const genkitInput = copyAsJson(input) as Parameters<Agent['run']>[0];
    const { result } = await scope.run({ prepared, generate }, () =>
      this.agent.run(genkitInput, {
        init: { sessionId, snapshotId: prepared.snapshotId },
        context,
        onChunk: (chunk) => run.send(chunk),
        onTraceStart: ({ traceId }) => {
          run.traceId = traceId;
        },
      }),
    );
    if (result.finishReason === 'failed') {
      throw reportedError(result.error);
    }
    if (!run.session) {
      throw this.errors.misconfigured(
        `Give the agent "${this.name}" the chat server's middleware: \`use: chats.middleware()\`.`,
      );
    }
    return result.finishReason;
  }

  private read(state: SessionState | undefined, context: ActionContext): Promise<ChatSnapshot | undefined> {
    const prepared = prepare(state);
    return scope.run({ prepared }, () => this.agent.getSnapshotData({ snapshotId: prepared.snapshotId, context }));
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

function prepare(state: SessionState | undefined): ChatSnapshot {
  return {
    snapshotId: randomUUID(),
    sessionId: state?.sessionId,
    createdAt: new Date().toISOString(),
    status: 'completed',
    state,
  };
}
