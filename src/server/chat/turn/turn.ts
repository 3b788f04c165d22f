import { randomUUID } from 'node:crypto';
import { versionsOf } from '../../../formats/chat-record';
import type { ChatEvent } from '../../../formats/chat-wire';
import type { GenkitChatError } from '../../../genkit/genkit-chat-error';
import { deferred } from '../../../util/waiting';
import { recordInList } from '../chat-list';
import { publicError, tabIsBehind } from '../errors';
import { planTurn, type TurnPlan } from '../plan/plan-turn';
import type { TurnRequest } from '../plan/turn-request';
import type { ChatAgent } from '../run/chat-agent';
import type { ChatSnapshot } from '../store/snapshots';
import type { StoredChat } from '../store/stored-chat';
import { isRunning, turnOf, unstoredResultOf } from '../store/stored-turn';
import { Feed } from '../stream/feed';
import { follow, streamIdOfTurn } from '../stream/follow';
import { runStoredTurn } from './run-stored-turn';

type Claim =
  | { kind: 'own'; snapshot: ChatSnapshot; plan: TurnPlan; isSenderBehind: boolean }
  | { kind: 'repeated'; snapshot: ChatSnapshot };

/** One request for a turn: it waits for the chat, is stored, and runs, whether or not its client stays. */
export class Turn {
  readonly feed = new Feed();
  readonly token = randomUUID();
  /** Resolves once the turn is stored or begins to wait, or with the error that refuses it. */
  readonly accepted: Promise<GenkitChatError | undefined>;
  private readonly acceptance = deferred<GenkitChatError | undefined>();
  private readonly stopping = new AbortController();
  private isWaiting = false;

  constructor(
    private readonly chat: StoredChat,
    private readonly agent: ChatAgent,
    private readonly request: TurnRequest,
  ) {
    this.accepted = this.acceptance.promise;
  }

  /** Never rejects. */
  async run(): Promise<void> {
    const { services } = this.chat;
    const remove = services.turns.add(this.chat, this.request.requestId, this);
    try {
      const claim = await this.claim();
      if (claim.kind === 'own') {
        await this.runOwn(claim, remove);
      } else if (await follow(this.chat, claim.snapshot, this.feed)) {
        this.acceptance.resolve(undefined);
      } else {
        throw tabIsBehind();
      }
    } catch (cause) {
      const error = await services.errors.mask(cause);
      this.acceptance.resolve(error);
      this.feed.end(unstoredResultOf({ kind: 'failed', error }));
    } finally {
      remove();
    }
  }

  /** A turn that is still waiting ends its stream at once, and stores its question when the chat is free. */
  stop(): void {
    this.stopping.abort();
    if (this.isWaiting) {
      this.feed.end(unstoredResultOf({ kind: 'stopped' }));
    }
  }

  private async claim(): Promise<Claim> {
    const { chat, request, token } = this;
    const { requestId } = request;
    let latest = await chat.latest();
    for (;;) {
      // The transport's first release retries a failed turn with the very same body.
      const isRetry = !request.intent && latest?.finishReason === 'failed';
      if (latest && turnOf(latest)?.requestId === requestId && !isRetry) {
        return { kind: 'repeated', snapshot: latest };
      }
      // No call is open while a turn runs, so an answer has nothing to wait for.
      if (latest && isRunning(latest) && request.kind !== 'answer-calls') {
        latest = await this.waitFor(latest);
        continue;
      }

      // After a regenerate or an edit, the messages alone no longer show that a request has had its turn.
      const seenSnapshotId = request.intent?.lastAnswer?.snapshotId;
      const repeated = request.intent && (await chat.findTurn(requestId, latest, seenSnapshotId));
      if (repeated) {
        return { kind: 'repeated', snapshot: repeated };
      }

      const plan = await planTurn(chat, this.agent, latest, request);
      if (plan === 'answered' && latest) {
        return { kind: 'repeated', snapshot: latest };
      }
      if (plan === 'behind' || plan === 'answered') {
        const earlier = await chat.findTurn(requestId, latest);
        if (!earlier) {
          throw tabIsBehind();
        }
        return { kind: 'repeated', snapshot: earlier };
      }

      const { state, answerId, questionId, startsAt } = plan;
      const stored = await chat.begin(latest, state, { requestId, answerId, questionId, token, startsAt });
      if (stored && turnOf(stored)?.token === token) {
        const isSenderBehind = seenSnapshotId !== latest?.snapshotId;
        return { kind: 'own', snapshot: stored, plan, isSenderBehind };
      }
      if (!stored) {
        throw chatIsDeleted();
      }
      latest = stored;
    }
  }

  private async waitFor(running: ChatSnapshot): Promise<ChatSnapshot> {
    this.isWaiting = true;
    this.acceptance.resolve(undefined);
    if (this.stopping.signal.aborted) {
      this.stop();
    }
    const closed = await this.chat.untilClosed(running);
    this.isWaiting = false;
    const latest = closed && (await this.chat.latest());
    if (!latest) {
      throw chatIsDeleted();
    }
    return latest;
  }

  private async runOwn(
    { snapshot, plan, isSenderBehind }: Claim & { kind: 'own' },
    onClosed: () => void,
  ): Promise<void> {
    const { chat, agent, feed } = this;
    const { streams, errors } = chat.services;
    const { answerId } = plan;
    const stored: ChatEvent['stored'] = {
      answerId,
      snapshotId: snapshot.snapshotId,
      version: versionsOf(snapshot.state).get(answerId),
      isSenderBehind,
    };
    feed.add({ genkitChat: { stored } });
    const published = streams.publish(streamIdOfTurn(chat, snapshot), feed).catch(errors.report);
    // The model need not wait for the list, but a client that has its headers can count on it.
    const listed = recordInList(chat, snapshot).catch(errors.report);
    void listed.then(() => this.acceptance.resolve(undefined));

    feed.end(await runStoredTurn({ chat, agent, snapshot, plan, feed, stopSignal: this.stopping.signal }));
    onClosed();
    await Promise.all([listed, published]);
  }
}

function chatIsDeleted(): GenkitChatError {
  return publicError('ABORTED', 'The chat has been deleted.');
}
