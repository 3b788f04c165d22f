import type { ActionContext } from 'genkit';
import type { SessionSnapshot, SessionStore } from 'genkit/beta';
import type { ChatRecord } from '../../formats/chat-record';
import type { AccessLevel } from '../../formats/chat-wire';
import { GenkitChatError } from '../../genkit/errors';
import { fieldsOf, isString } from '../../util/json';
import type { MustWait } from '../agent/approval-gate';
import type { OutsideGuard } from '../agent/middleware';
import type { OwnSessions } from '../agent/scope';
import type { Caller } from '../caller';
import { dateAfter } from '../genkit-route/rewindable';
import type { Engine } from './engine';
import { idOfTurnAfter, isRunning, turnOf } from './heads';
import { authOf, type Rules } from './rules';
import type { Chat } from './stored-chat';
import { toMustWait } from './turn-guard';

/** Holds `agent.run()`, which goes past the engine, to a chat's access, its lock and its approvals. */
export class OwnRuns implements OwnSessions, OutsideGuard {
  constructor(
    private readonly sessions: SessionStore,
    private readonly engine: Engine,
    private readonly rules: Pick<Rules, 'needsApproval' | 'errors'> & { hasUsers: boolean },
  ) {}

  async assertMayRun(chatId: string, context: ActionContext): Promise<void> {
    if (isRunning(await this.readLatest(chatId, context, 'write'))) {
      throw chatIsBusy();
    }
  }

  mustWait(chatId: string | undefined, context: ActionContext): MustWait {
    const chat = this.openChat(chatId ?? '', context, undefined);
    return toMustWait(this.rules, authOf(chat.caller), async () => chat.info(chatId ? await chat.peek() : undefined));
  }

  readonly read: OwnSessions['read'] = async ({ inTurnOf, ...lookup }) => {
    const snapshot = await this.sessions.getSnapshot(lookup);
    const chatId = lookup.sessionId ?? snapshot?.sessionId ?? snapshot?.state?.sessionId;
    // Without a user, only a chat that is gone has anything to refuse.
    if (chatId !== undefined && (!snapshot || this.findUserId(lookup.context ?? {}) !== undefined)) {
      await this.readLatest(chatId, lookup.context ?? {}, 'read', inTurnOf);
    }
    return snapshot;
  };

  readonly save: OwnSessions['save'] = async (givenId, mutator, { inTurnOf, ...options }) => {
    const fresh = mutator(undefined);
    const chatId = fresh?.sessionId ?? fresh?.state?.sessionId;
    if (!fresh || chatId === undefined) {
      return this.sessions.saveSnapshot(givenId, mutator, options);
    }
    const { context = {} } = options;
    const latest = await this.readLatest(chatId, context, 'write', inTurnOf);
    const isNext = latest && latest.snapshotId !== givenId && fresh.status !== 'pending';
    if (isRunning(latest) || (isNext && turnOf(latest) && latest.snapshotId !== fresh.parentId)) {
      throw chatIsBusy();
    }

    const genkitChat = latest
      ? latest.record && { ...latest.record, turn: undefined, amends: undefined, changeId: undefined }
      : this.firstRecord(context, inTurnOf);
    const withRecord = <Saved extends Partial<SessionSnapshot>>(saved: Saved | null) =>
      saved && genkitChat
        ? { ...saved, state: { ...withoutBody(saved.state), genkitChat: JSON.parse(JSON.stringify(genkitChat)) } }
        : saved;
    if (!isNext || !latest.record || latest.record.partOf) {
      return this.sessions.saveSnapshot(givenId, (current) => withRecord(mutator(current)), options);
    }
    // Under the id that the next turn would take, so that only one of the two is stored.
    const next = withRecord({ ...fresh, parentId: latest.snapshotId, createdAt: dateAfter(latest.createdAt) });
    const savedId = await this.sessions.saveSnapshot(
      idOfTurnAfter(chatId, latest),
      (taken) => (taken ? null : next),
      options,
    );
    return savedId ?? Promise.reject(chatIsBusy());
  };

  /** No user and no agent has an empty name, so no release opens a sub-agent's session as a chat. */
  private firstRecord(context: ActionContext, inTurnOf: string | undefined): ChatRecord | undefined {
    if (inTurnOf !== undefined) {
      return { v: 1, owner: '', agent: '', partOf: inTurnOf };
    }
    const owner = this.findUserId(context);
    return owner === undefined ? undefined : { v: 1, owner };
  }

  /** A run with no user is trusted, and so is a sub-agent in a session of its own chat. */
  private async readLatest(chatId: string, context: ActionContext, needed: AccessLevel, inTurnOf?: string) {
    const chat = this.openChat(chatId, context, needed);
    const latest = await chat.admitted().latest();
    const isSubAgent = inTurnOf !== undefined && latest?.record?.partOf === inTurnOf;
    if (chat.caller.userId !== undefined && !isSubAgent) {
      await chat.assertAccess(latest);
    }
    return latest;
  }

  private openChat(chatId: string, context: ActionContext, needed: AccessLevel | undefined): Chat {
    // The app's own code may give any context, and the store gets it as it is.
    const caller = { context, userId: this.findUserId(context), agentName: undefined } as Caller;
    return this.engine.chat(chatId, caller, needed);
  }

  private findUserId({ auth }: ActionContext): string | undefined {
    return this.rules.hasUsers && isString(auth?.userId) ? auth.userId : undefined;
  }
}

/** Genkit carries the rest of a state on, but a body belongs to the answer before. */
function withoutBody(state: object | undefined): object {
  const { genkitChatBody: _, ...rest } = fieldsOf(state);
  return rest;
}

function chatIsBusy(): GenkitChatError {
  return new GenkitChatError(
    'ABORTED',
    'A turn of this chat is running, or has run meanwhile. Use chats.send, which waits for it.',
  );
}
