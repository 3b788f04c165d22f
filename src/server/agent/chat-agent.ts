import { randomUUID } from 'node:crypto';
import type { ActionContext } from 'genkit';
import type { Agent } from 'genkit/beta';
import type { JSONSchema } from 'genkit/schema';
import { readStamp } from '../../formats/stamp';
import { reportedError } from '../../genkit/errors';
import { isRequest } from '../../genkit/parts';
import type { AgentChunk, Message, SessionState } from '../../genkit/protocol';
import { readAppMetadata } from '../../translate/translator';
import { copyAsJson } from '../../util/json';
import { ignore, whenAborted, within } from '../../util/waiting';
import type { ErrorMask } from '../errors';
import { withFilenames } from '../model-files';
import type { ChatSnapshot } from '../store';
import { Generation } from './generate-hooks';
import { forAgent } from './marks';
import { sideHooks, watchGeneration } from './middleware';
import { findSession, type GenkitAi, type Hooks, isCustomAgent, isFromGenerate, toolNamed } from './quirks/genkit';
import { type AgentRun, type Ending, TOOL_GRACE_MS } from './run';
import { type CompactionOptions, scope } from './scope';
import { withSummaryInPlace } from './summary';
import type { DraftStore } from './tool-call';

/** How much longer than its tools the agent itself has to return after a Stop. */
const AGENT_GRACE_MS = 500;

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

  /** The JSON schema of its custom state, if it has one. */
  get stateSchema(): JSONSchema | undefined {
    return this.agent.__action.metadata?.agent?.stateSchema;
  }

  /** For an open call that does not say so itself. Only the tools of the agent's registry are found. */
  async findClientOutput(toolName: string): Promise<Record<string, unknown> | false> {
    const registry = this.agent.__registry;
    const tools = Object.keys((await registry?.listActions()) ?? {}).filter((key) => key.startsWith('/tool'));
    return registry ? (await toolNamed(toolName, { registry }, { tools })).readClientOutput() : false;
  }

  /** Never rejects. */
  async run(run: AgentRun, context: ActionContext, store: DraftStore): Promise<Ending> {
    const running = this.runAgent(run, context, store).catch((error: unknown) => run.fail(error));
    const givenUp = whenAborted(run.signal).then(() => within(TOOL_GRACE_MS + AGENT_GRACE_MS, running));
    return run.end(await Promise.race([running, givenUp, run.abandoned]));
  }

  /** The answer's last message as the client got it, with as much of its metadata as `clientTransform.state` lets out. */
  async readShownMessage(run: AgentRun, context: ActionContext): Promise<Message> {
    const last = lastSpokenIn(run.state());
    if (last?.role !== 'model' || Object.keys(readAppMetadata(last)).length === 0) {
      return run.stream.lastMessage.message();
    }
    const shown = await this.transformState({ ...run.job.state, ...run.state() }, context);
    return { ...run.stream.lastMessage.message(), metadata: readAppMetadata(lastSpokenIn(shown)) };
  }

  private async runAgent(run: AgentRun, context: ActionContext, store: DraftStore) {
    const { chatId: sessionId } = run;
    const { input } = run.job;
    const { custom, artifacts = [], messages = [] } = run.job.state;
    const stored = input.resume ? messages.with(-1, withoutPendingOutputs(messages.at(-1))) : messages;
    const history = withSummaryInPlace(forAgent(stored), run.job.offset);
    // The agent adds the message to the history itself.
    const snapshot = prepare({
      sessionId,
      custom,
      artifacts,
      messages: input.message ? history.slice(0, -1) : history,
    });
    const isCustom = await isCustomAgent(this.agent);
    let saved: SessionState = {};
    let hasUnseenModel = false;

    function onSave(state: SessionState): void {
      saved = state;
      // Genkit makes a result of a turn's failure, which leaves its trace a success. It lets a store's error through.
      if (run.failure) {
        throw run.failure.cause;
      }
    }
    function onChunk(chunk: AgentChunk): void {
      const { modelChunk } = chunk;
      const isHandWritten =
        modelChunk && !isFromGenerate(modelChunk) && (!run.session || modelChunk.index === undefined);
      if (isCustom && isHandWritten && (modelChunk.role ?? 'model') === 'model') {
        run.addOwnParts(modelChunk.content ?? []);
      } else if (modelChunk && !run.session) {
        hasUnseenModel = true;
      } else {
        run.stream.add(chunk);
      }
    }

    function compactWith(options: CompactionOptions, ai: GenkitAi): void {
      if (findSession(ai)?.sessionId === sessionId) {
        run.compaction = options;
      }
    }
    const hooksFor = (ai: GenkitAi) => hooksOfAgent(ai, run, store, { isCustom });
    // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
    const genkitInput = copyAsJson({ ...input, message: input.message && withFilenames(input.message) }) as Parameters<
      Agent['run']
    >[0];
    const { result } = await scope.run(
      { chatId: sessionId, turn: run, write: run.write, prepared: { snapshot, onSave }, hooksFor, compactWith },
      () =>
        this.agent.run(genkitInput, {
          init: { sessionId, snapshotId: snapshot.snapshotId },
          context,
          onChunk,
          onTraceStart: ({ traceId }) => {
            run.traceId = traceId;
          },
        }),
    );
    if (result.finishReason === 'failed') {
      throw reportedError(result.error);
    }
    if (!run.session) {
      const replies = (saved.messages ?? []).slice(history.length);
      if (!isCustom || hasUnseenModel || replies.some(({ content }) => content.some(isRequest))) {
        throw this.errors.misconfigured(
          `Give the agent "${this.name}" the chat server's middleware: \`use: chats.middleware()\`.`,
        );
      }
      await this.keepOwnAnswer(run, context, saved, replies.length > 0 ? replies : findNewMessages(result));
    }
    return result.finishReason;
  }

  /** A custom agent has answered without a model. */
  private async keepOwnAnswer(run: AgentRun, context: ActionContext, state: SessionState, replies: Message[]) {
    const { custom, artifacts } = state;
    run.session = { getCustom: () => custom, getArtifacts: () => artifacts };
    const spoken = replies.filter(({ role }) => role === 'model');
    if (spoken.length > 0) {
      const message = { ...spoken.at(-1), role: 'model' as const, content: spoken.flatMap(({ content }) => content) };
      const messages = [...(run.job.state.messages ?? []), message];
      run.completeOwnMessage(message, lastSpokenIn(await this.transformState({ ...state, messages }, context)));
    }
  }

  private read(state: SessionState | undefined, context: ActionContext): Promise<ChatSnapshot | undefined> {
    const snapshot = prepare(state);
    return scope.run({ prepared: { snapshot } }, () =>
      this.agent.getSnapshotData({ snapshotId: snapshot.snapshotId, context }),
    );
  }
}

function hooksOfAgent(ai: GenkitAi, run: AgentRun, store: DraftStore, agent: { isCustom: boolean }): Hooks {
  const session = findSession(ai);
  // A custom agent may run another agent by itself.
  if (session?.sessionId !== run.chatId) {
    return sideHooks(ai, run);
  }
  run.session = session;
  watchGeneration(ai);
  return new Generation(run, store, ai, agent);
}

/** An agent that has said nothing gives the session's last message as its result, which has its position. */
function findNewMessages({ message }: { message?: Message }): Message[] {
  return message?.role === 'model' && readStamp(message).position === undefined ? [message] : [];
}

function lastSpokenIn({ messages = [] }: SessionState): Message | undefined {
  return messages.findLast(({ role }) => role !== 'tool');
}

/** The resume holds every response whole. Genkit would rebuild these from their output alone. */
function withoutPendingOutputs(message: Message | undefined): Message {
  const content = (message?.content ?? []).map((part) => {
    const { pendingOutput: _, ...metadata } = part.metadata ?? {};
    return part.metadata ? { ...part, metadata } : part;
  });
  return { ...message, role: 'model', content };
}

function prepare(state: SessionState | undefined): ChatSnapshot {
  const createdAt = new Date().toISOString();
  return { snapshotId: randomUUID(), sessionId: state?.sessionId, createdAt, status: 'completed', state };
}
