import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { UIMessageChunk } from 'ai';
import type { GenerateOptions, ModelArgument } from 'genkit';
import type { SessionSnapshot, SessionStore, SessionStoreOptions, SnapshotMutator } from 'genkit/beta';
import type { SessionState } from '../../genkit/protocol';
import type { Interrupt } from '../../translate/needs-approval';
import type { ChatFile } from '../files';
import type { HookContext } from '../genkit-route/complete-tool-calls';
import type { ChatSnapshot } from '../store';
import type { GenkitAi, Hooks } from './quirks/genkit';

/** The call of a tool that is running. */
export interface CurrentCall {
  chatId: string;
  /** The id of its card on the screen. A sub-agent's tool has that of the call which the sub-agent runs in. */
  toolCallId: string;
  /** The same for every run of this call, and different from any other call's. Use it as an idempotency key. */
  key: string;
  /** What the tool last passed to `interrupt()` in this call, as the server stored it. `undefined` if it has not asked. */
  interrupt: Interrupt | undefined;
  /** The files of the chat's current version, oldest first: the user's, the tools', the model's and those of `chats.write`. */
  files(): Promise<ChatFile[]>;
}

/** The options of `compactHistory`. */
export interface CompactionOptions {
  /** How long a prompt may get. After a summary, recent turns fill half of what the system message, the tools and the summary leave. */
  maxTokens: number;
  /**
   * The model that writes the summaries.
   * @default the agent's
   */
  model?: ModelArgument;
  /**
   * What a summary has to keep, in addition to the usual.
   * @default none
   */
  instructions?: string;
  /**
   * Middleware for the summariser's call, in place of the agent's own.
   * @default the agent's
   */
  use?: GenerateOptions['use'];
}

/** Where the code is running, for our middleware and our store. Genkit gives them no context that reaches them all. */
export interface Scope {
  /** The chat whose turn this is. */
  chatId?: string;
  /** The agent reads `snapshot` in place of a stored one, and its own save goes to `onSave`. */
  prepared?: { snapshot: ChatSnapshot; onSave?(state: SessionState): void };
  call?: CurrentCall;
  /** The turn that this is in, or was in. */
  turn?: { readonly chatId: string; readonly hasEnded: boolean };
  write?(chunk: UIMessageChunk): void;
  /** Set while the answer's `generate` only asks whether the model takes a prompt. */
  probe?: { callModel: Hooks['model'] };
  /** What the app's model middleware was given, apart from `onChunk`. */
  modelContext?: HookContext;
  /** What our middleware does in a `generate` that begins here. */
  hooksFor?(ai: GenkitAi): Hooks;
  /** Tells the turn that its agent has `compactHistory`. */
  compactWith?(options: CompactionOptions, ai: GenkitAi): void;
}

export const scope = new AsyncLocalStorage<Scope>();

type InTurn = { inTurnOf: string | undefined };

/** The sessions that an agent reads and stores by itself. `inTurnOf` is the chat whose turn it runs in, if any. */
export interface OwnSessions {
  read(options: Parameters<SessionStore['getSnapshot']>[0] & InTurn): Promise<SessionSnapshot | undefined>;
  save(
    snapshotId: string | undefined,
    mutator: SnapshotMutator,
    options: SessionStoreOptions & InTurn,
  ): Promise<string | null>;
}

/**
 * The store that the agent is given. In a turn the server does the storing, so the agent reads a snapshot that the
 * server has prepared, and its own save goes no further.
 */
export function storeForAgent(store: SessionStore, own: OwnSessions): SessionStore {
  return {
    async getSnapshot(options) {
      const prepared = scope.getStore()?.prepared?.snapshot;
      // Genkit types a part as a union with one member for each field. Ours set one field, but do not say so.
      return prepared && prepared.snapshotId === options.snapshotId
        ? (prepared as SessionSnapshot)
        : own.read({ ...options, inTurnOf: scope.getStore()?.chatId });
    },
    async saveSnapshot(snapshotId, mutator, options) {
      const { prepared, chatId } = scope.getStore() ?? {};
      const saved = prepared && mutator(undefined);
      if (!saved || saved.sessionId !== chatId) {
        return own.save(snapshotId, mutator, { ...options, inTurnOf: chatId });
      }
      prepared.onSave?.(saved.state ?? {});
      return snapshotId ?? randomUUID();
    },
    ...(store.onSnapshotStateChange && { onSnapshotStateChange: store.onSnapshotStateChange.bind(store) }),
  };
}
