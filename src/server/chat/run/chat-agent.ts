import { randomUUID } from 'node:crypto';
import type { Agent, SessionSnapshot, SessionStore, SessionStoreOptions } from 'genkit/beta';
import type { AgentChunk, AgentInput, AgentResult, SessionState } from '../../../genkit/protocol';
import { ignore } from '../../../util/waiting';
import type { ErrorMask } from '../errors';
import type { ChatSnapshot } from '../store/snapshots';
import type { AgentRun } from './agent-run';
import { scope } from './scope';

/**
 * The store that the agent is given. In a turn the server does the storing, so the agent reads a snapshot that the
 * server has prepared, and its own save goes nowhere. At any other time it is the app's store.
 */
export function storeForAgent<State>(store: SessionStore<State>): SessionStore<State> {
  return {
    async getSnapshot(options) {
      const current = scope.getStore();
      const prepared = current && 'snapshot' in current ? current.snapshot : undefined;
      if (!prepared || prepared.snapshotId !== options.snapshotId) {
        return store.getSnapshot(options);
      }
      // It holds this agent's own state.
      return prepared as SessionSnapshot<State>;
    },
    async saveSnapshot(snapshotId, mutator, options) {
      return scope.getStore()?.kind === 'agent'
        ? (snapshotId ?? randomUUID())
        : store.saveSnapshot(snapshotId, mutator, options);
    },
    ...(store.onSnapshotStateChange && { onSnapshotStateChange: store.onSnapshotStateChange.bind(store) }),
  };
}

interface RunOptions extends SessionStoreOptions {
  onChunk(chunk: AgentChunk): void;
  onTraceStart(trace: { traceId: string }): void;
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

  async assertUsesOurStore(options: SessionStoreOptions): Promise<void> {
    this.isChecked ||= (await this.read(undefined, options).catch(ignore)) !== undefined;
    if (!this.isChecked) {
      throw this.errors.misconfigured(`Give the agent "${this.name}" the chat server's store: \`store: chats.store\`.`);
    }
  }

  /** Applies the agent's `clientTransform.state`, which only its `getSnapshotData` knows. */
  async transformState(
    { sessionId, messages, custom, artifacts }: SessionState,
    options: SessionStoreOptions,
  ): Promise<SessionState> {
    await this.assertUsesOurStore(options);
    return (await this.read({ sessionId, messages, custom, artifacts }, options))?.state ?? {};
  }

  async run(run: AgentRun, input: AgentInput, state: SessionState, options: RunOptions): Promise<AgentResult> {
    const snapshot = prepare(state);
    const init = { sessionId: state.sessionId, snapshotId: snapshot.snapshotId };
    // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
    const genkitInput = input as Parameters<Agent['run']>[0];
    const { result } = await scope.run({ kind: 'agent', snapshot, run }, () =>
      this.agent.run(genkitInput, { ...options, init }),
    );
    return result;
  }

  private read(state: SessionState | undefined, { context }: SessionStoreOptions): Promise<ChatSnapshot | undefined> {
    const snapshot = prepare(state);
    return scope.run({ kind: 'reading', snapshot }, () =>
      this.agent.getSnapshotData({ snapshotId: snapshot.snapshotId, context }),
    );
  }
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
