import type { SessionSnapshot, SessionStore, SessionStoreOptions, SnapshotMutator } from 'genkit/beta';
import { isSnapshotBefore, parseSnapshotBefore } from '../../formats/ids';
import { GenkitChatError } from '../../genkit/errors';
import type { Snapshot } from '../../genkit/protocol';
import { asks, type StoredTurn, toStoredTurns, withoutRedone } from '../../history/stored-turns';
import { ignore } from '../../util/waiting';

/**
 * Wraps the session store of an agent on Genkit's own route, so that a first turn can be regenerated or edited, and a
 * stopped turn that finishes late does not hide the turns after it. The chat server does not need it.
 *
 * @example
 * ai.defineAgent({ name: 'assistant', store: rewindable(new FileSessionStore('.chats')) });
 */
export function rewindable<State>(store: SessionStore<State>): SessionStore<State> {
  const rewinder = new Rewinder(store);
  return {
    getSnapshot: (options) => rewinder.getSnapshot(options),
    saveSnapshot: (snapshotId, mutator, options) => rewinder.saveSnapshot(snapshotId, mutator, options),
    ...(store.onSnapshotStateChange && { onSnapshotStateChange: store.onSnapshotStateChange.bind(store) }),
  };
}

type GetSnapshotOptions = Parameters<SessionStore['getSnapshot']>[0];

/** What a turn knew when it began. Its snapshot is dated by that moment, and after all that it saw. */
interface TurnStart {
  sessionId: string;
  sawSnapshotId: string | undefined;
  date: string;
}

/** A save that is under way, and the latest turn that has overtaken it in this process. */
interface Save<State> {
  start: TurnStart;
  newer?: SessionSnapshot<State>;
}

class Rewinder<State> {
  /** A turn reads its snapshot and saves the next under one context object, which ties the two together. */
  private readonly starts = new WeakMap<object, TurnStart>();
  private readonly saves = new Set<Save<State>>();

  constructor(private readonly store: SessionStore<State>) {}

  async getSnapshot(options: GetSnapshotOptions): Promise<SessionSnapshot<State> | undefined> {
    const { snapshotId, context } = options;
    const startedAt = Date.now();
    const { snapshot, sessionId, latest } = isSnapshotBefore(snapshotId)
      ? await this.resolveBefore(snapshotId, options)
      : await this.read(options);
    if (context && sessionId) {
      this.starts.set(context, {
        sessionId,
        sawSnapshotId: latest?.snapshotId,
        date: dateAfter(latest?.createdAt, startedAt),
      });
    }
    return snapshot;
  }

  async saveSnapshot(
    snapshotId: string | undefined,
    mutator: SnapshotMutator<State>,
    options?: SessionStoreOptions,
  ): Promise<string | null> {
    const start = options?.context && this.starts.get(options.context);
    if (!start) {
      return this.store.saveSnapshot(snapshotId, withRealParent(mutator), options);
    }
    const save: Save<State> = { start };
    this.saves.add(save);
    try {
      return await this.saveInOrder(save, snapshotId, withRealParent(mutator), options);
    } finally {
      this.saves.delete(save);
    }
  }

  private async read(options: GetSnapshotOptions) {
    const snapshot = await this.store.getSnapshot(options);
    const sessionId = options.sessionId ?? snapshot?.sessionId ?? snapshot?.state?.sessionId;
    const needsLatest = !options.sessionId && options.context && sessionId;
    return { snapshot, sessionId, latest: needsLatest ? await this.latestIfReadable(sessionId, options) : snapshot };
  }

  private async resolveBefore(snapshotId: string, { context }: SessionStoreOptions) {
    const before = parseSnapshotBefore(snapshotId);
    if (!before) {
      return {};
    }
    const { sessionId } = before;
    try {
      const latest = await this.store.getSnapshot({ sessionId, context });
      const found = await stateBefore(this.store, latest, before, { context });
      const snapshot: SessionSnapshot<State> = {
        snapshotId,
        sessionId,
        createdAt: dateAfter(undefined),
        status: 'completed',
        ...found,
      };
      return { snapshot, sessionId, latest };
    } catch (cause) {
      // The client takes any other status for a plain store's refusal of the id, and would append the edit.
      throw new GenkitChatError('UNAVAILABLE', 'The chat could not be read, so nothing was changed.', { cause });
    }
  }

  private async saveInOrder(
    save: Save<State>,
    snapshotId: string | undefined,
    mutator: SnapshotMutator<State>,
    options: SessionStoreOptions,
  ): Promise<string | null> {
    const { start } = save;
    const latest = await this.latestIfReadable(start.sessionId, options);
    // Clocks decide only between turns that overlap.
    if (latest && latest.snapshotId !== start.sawSnapshotId) {
      this.noteNewer(save, latest);
    }

    let created: Omit<SessionSnapshot<State>, 'snapshotId'> | undefined;
    const savedId = await this.store.saveSnapshot(
      snapshotId,
      (current) => {
        const next = mutator(current);
        if (!next || current || next.sessionId !== start.sessionId) {
          return next;
        }
        const isOnOlderBranch = latest !== undefined && latest.snapshotId !== next.parentId;
        if ((isOnOlderBranch && isFailedResume(next)) || (save.newer && supersedes(save.newer, next))) {
          return null;
        }
        created = {
          ...next,
          createdAt: save.newer ? start.date : dateAfter(latest?.createdAt, Date.parse(start.date)),
        };
        return created;
      },
      options,
    );
    if (savedId === null || !created) {
      return savedId;
    }

    // A custom agent may save again under the same context.
    start.sawSnapshotId = savedId;
    for (const other of this.saves) {
      if (other !== save && other.start.sessionId === start.sessionId) {
        this.noteNewer(other, { ...created, snapshotId: savedId });
      }
    }
    if (save.newer) {
      await this.makeLatestAgain(save.newer, savedId, options).catch(ignore);
    }
    return savedId;
  }

  private noteNewer(save: Save<State>, snapshot: SessionSnapshot<State>): void {
    if (snapshot.createdAt > (save.newer?.createdAt ?? save.start.date)) {
      save.newer = snapshot;
    }
  }

  /** Some stores take whichever snapshot was created last for the latest, so the newer turn is saved once more. */
  private async makeLatestAgain(
    newer: SessionSnapshot<State>,
    lateId: string,
    options: SessionStoreOptions,
  ): Promise<void> {
    const { snapshotId, sessionId = '', ...fields } = newer;
    const latest = await this.store.getSnapshot({ sessionId, context: options.context });
    if (latest?.snapshotId !== lateId) {
      return;
    }
    const parentId = newer.status === 'completed' ? snapshotId : newer.parentId;
    const copy = { ...fields, sessionId, parentId, createdAt: dateAfter(newer.createdAt, 0) };
    await this.store.saveSnapshot(undefined, () => copy, options);
  }

  /** It only serves to order turns, so its failure must not fail one. */
  private latestIfReadable(
    sessionId: string,
    { context }: SessionStoreOptions,
  ): Promise<SessionSnapshot<State> | undefined> {
    return this.store.getSnapshot({ sessionId, context }).catch(() => undefined);
  }
}

/** The state before a first turn is no stored snapshot. */
function withRealParent<State>(mutator: SnapshotMutator<State>): SnapshotMutator<State> {
  return (current) => {
    const next = mutator(current);
    return next && isSnapshotBefore(next.parentId) ? { ...next, parentId: undefined } : next;
  };
}

/** The newest completed snapshot that does not hold the message, so nothing before that message is lost. */
async function stateBefore<State>(
  store: SessionStore<State>,
  latest: SessionSnapshot<State> | undefined,
  { sessionId, messageId }: { sessionId: string; messageId: string },
  { context }: SessionStoreOptions,
): Promise<SessionSnapshot<State> | Pick<SessionSnapshot<State>, 'state'>> {
  const read = async (snapshotId: string | undefined) =>
    snapshotId ? store.getSnapshot({ snapshotId, context }) : undefined;

  // The next turn's stamp names the snapshot of this message's answer, which saves reading all those since.
  const turns = turnsIn(latest);
  const position = turns.findIndex((turn) => asks(turn, messageId));
  const answered = position < 0 ? undefined : await read(turns[position + 1]?.stamp?.base);
  const isShortcut = answered?.sessionId === sessionId && findTurnStart(messageId, answered) !== undefined;

  let snapshot = isShortcut ? answered : latest;
  let oldest: SessionSnapshot<State> | undefined;
  const visited = new Set<string>();
  while (snapshot && !visited.has(snapshot.snapshotId)) {
    if (snapshot.status === 'completed' && findTurnStart(messageId, snapshot) === undefined) {
      return snapshot;
    }
    visited.add(snapshot.snapshotId);
    oldest = snapshot;
    snapshot = await read(snapshot.parentId);
  }

  // A first turn has no snapshot before it. Nor has one whose snapshots were pruned: it keeps the messages up to it.
  const messages = oldest?.state?.messages?.slice(0, findTurnStart(messageId, oldest)) ?? [];
  return { state: { artifacts: [], ...(oldest?.parentId && oldest.state), sessionId, messages } };
}

function turnsIn(snapshot: Snapshot | undefined): StoredTurn[] {
  return toStoredTurns(snapshot?.state?.messages ?? []);
}

function findTurnStart(messageId: string, snapshot: Snapshot): number | undefined {
  return turnsIn(snapshot).find((turn) => asks(turn, messageId))?.start;
}

/** A date for a snapshot that sorts after `earlier`, even if this machine's clock is behind the one that wrote that. */
export function dateAfter(earlier: string | undefined, time: number = Date.now()): string {
  return new Date(Math.max(time, (Date.parse(earlier ?? '') || 0) + 1)).toISOString();
}

/** A failed resume adds no message. Saved on an older branch, it would open its calls again. */
function isFailedResume({ status, state }: Snapshot): boolean {
  return status === 'failed' && state?.messages?.at(-1)?.role === 'model';
}

/** Whether `newer` has asked again a question that `late` builds on, or has gone on from its last one. */
function supersedes(newer: Snapshot, late: Snapshot): boolean {
  const newerAnswers = new Map(listAnswerIds(newer));
  const lateAnswers = listAnswerIds(late);
  return lateAnswers.some(([questionId, answerId], index) => {
    const isLast = index === lateAnswers.length - 1;
    return newerAnswers.has(questionId) && (isLast || newerAnswers.get(questionId) !== answerId);
  });
}

function listAnswerIds({ state }: Snapshot): [questionId: string, answerId: string | undefined][] {
  const turns = withoutRedone(toStoredTurns(state?.messages ?? []));
  return turns.flatMap(({ questions, answerId }) =>
    questions.map(({ id }): [string, string | undefined] => [id, answerId]),
  );
}
