import type { ActionContext } from 'genkit';
import type { SessionSnapshot, SessionStore } from 'genkit/beta';
import type { ChatRecord } from '../../formats/chat-record';
import { GenkitChatError } from '../../genkit/errors';
import { isString } from '../../util/json';
import type { SaveOwnRun } from '../agent/scope';
import type { Caller } from '../caller';
import { dateAfter } from '../genkit-route/rewindable';
import type { Head } from '../store';
import type { Engine } from './engine';
import { idOfTurnAfter, isRunning, turnOf } from './heads';

/** Keeps `agent.run()`, which goes past the engine, from hiding a chat's turn or leaving a session open to anyone. */
export class OwnRuns {
  constructor(
    private readonly sessions: SessionStore,
    private readonly engine: Engine,
    private readonly hasUsers: boolean,
  ) {}

  readonly assertIsFree = async (chatId: string, context: ActionContext): Promise<void> => {
    if (isRunning(await this.readLatest(chatId, context))) {
      throw chatIsBusy();
    }
  };

  readonly save: SaveOwnRun = async (givenId, mutator, { inTurnOf, ...options }) => {
    const fresh = mutator(undefined);
    const chatId = fresh?.sessionId ?? fresh?.state?.sessionId;
    if (!fresh || chatId === undefined) {
      return this.sessions.saveSnapshot(givenId, mutator, options);
    }
    const { context = {} } = options;
    const latest = await this.readLatest(chatId, context);
    const isNext = latest && latest.snapshotId !== givenId && fresh.status !== 'pending';
    if (isRunning(latest) || (isNext && turnOf(latest) && latest.snapshotId !== fresh.parentId)) {
      throw chatIsBusy();
    }

    const genkitChat = latest
      ? latest.record && { ...latest.record, turn: undefined }
      : this.firstRecord(context, inTurnOf);
    const withRecord = <Saved extends Partial<SessionSnapshot>>(saved: Saved | null) =>
      saved && genkitChat
        ? { ...saved, state: { ...saved.state, genkitChat: JSON.parse(JSON.stringify(genkitChat)) } }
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
  private firstRecord({ auth }: ActionContext, inTurnOf: string | undefined): ChatRecord | undefined {
    if (inTurnOf !== undefined) {
      return { v: 1, owner: '', agent: '', partOf: inTurnOf };
    }
    return this.hasUsers && isString(auth?.userId) ? { v: 1, owner: auth.userId } : undefined;
  }

  private readLatest(chatId: string, context: ActionContext): Promise<Head | undefined> {
    // The app's own code may give any context, and the store gets it as it is.
    const caller = { context, userId: undefined, agentName: undefined } as Caller;
    return this.engine.chat(chatId, caller, undefined).latest();
  }
}

function chatIsBusy(): GenkitChatError {
  return new GenkitChatError(
    'ABORTED',
    'A turn of this chat is running, or has run meanwhile. Use chats.send, which waits for it.',
  );
}
