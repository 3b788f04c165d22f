import { setTimeout as delay } from 'node:timers/promises';
import { ignore } from '../../../util/waiting';
import { AgentRun } from '../agent/agent-run';
import type { ChatAgent } from '../agent/chat-agent';
import { recentFromIn } from '../agent/compaction/summary';
import { isPublicError, publicError, tabIsBehind } from '../errors';
import { assertUrlsAreAllowed } from '../files/allowed-urls';
import { TurnFiles } from '../files/turn-files';
import type { Content, Head } from '../store/turn-store';
import { type Chat, idOfTurnAfter } from './chat';
import type { TurnCommand } from './command';
import { MISSED_HEARTBEATS } from './dead-turns';
import { decide, type Plan } from './decide/decide';
import { closedHeader, isRunning } from './endings';
import { readSituation } from './read-situation';
import type { Rules } from './rules';
import type { Feed } from './stream/feed';
import { revisionOf } from './view/revision';

const LOOK_AGAIN_MS = 250;

/** The turn is stored, and holds the chat. */
export interface Begun {
  kind: 'begun';
  head: Head;
  plan: Plan;
  run: AgentRun;
  content: Content;
  isSenderBehind: boolean;
}

/** The request has had its turn already. */
export interface Repeated {
  kind: 'repeated';
  head: Head;
}

interface Beginning extends Rules {
  agent: ChatAgent;
  command: TurnCommand;
  token: string;
  feed: Feed;
}

/** Decides on a command, and tries to store its turn as the one after `latest`. */
export async function beginTurn(
  chat: Chat,
  latest: Head | undefined,
  beginning: Beginning,
): Promise<Begun | Repeated | { kind: 'outrun'; rival: Head }> {
  const { token, feed, errors, heartbeatMs, allowsUrl } = beginning;
  const files = new TurnFiles(beginning.fileStore, chat.chatId);
  const given = beginning.command;
  const command = 'questions' in given ? { ...given, questions: given.questions.map(files.inQuestion) } : given;
  const { requestId, retriesBy, seenSnapshotId, seenRevision } = command;
  // After a regenerate or an edit, the messages alone no longer show that a request has had its turn.
  const earlier = retriesBy === 'new-request' && (await chat.findTurn(requestId, latest, seenSnapshotId));
  if (earlier) {
    return { kind: 'repeated', head: earlier };
  }

  if (seenRevision && !latest) {
    throw publicError('NOT_FOUND', 'The chat has been deleted.');
  }

  const isSenderBehind =
    seenRevision === undefined ? seenSnapshotId !== latest?.snapshotId : seenRevision !== revisionOf(latest);
  const read = isRunning(latest) ? undefined : await readSituation(chat, latest, { ...beginning, command });
  const plan = read ? decide(read.situation, command) : 'behind';
  if (!read || plan === 'behind' || plan === 'answered') {
    const head = plan === 'answered' ? latest : await chat.findTurn(requestId, latest);
    return head ? { kind: 'repeated', head } : Promise.reject(tabIsBehind());
  }

  const { base } = read;
  const asked = plan.asked.flatMap(({ content }) => content);
  if (allowsUrl) {
    const within = { chatId: chat.chatId, history: read.situation.history };
    await assertUrlsAreAllowed([...asked, ...command.answers.respond], within, (url) => allowsUrl(url, chat.caller));
  }
  await files.put(asked);

  const run = new AgentRun(chat.chatId, plan, { feed, errors, files });
  const content = { offset: base.offset, state: { ...plan.state, messages: run.draft.messages() } };
  const { answerId, questionId } = plan;
  const startsAt = base.offset + (plan.state.messages?.length ?? 0);
  const turn = {
    requestId,
    answerId,
    questionId,
    token,
    startsAt,
    heartbeatMs,
    recentFrom: recentFromIn(content.state.messages),
  };
  const head = await chat
    .append(latest, { status: 'pending', turn, base, state: content.state })
    .catch((error: unknown) => storedDespite(error, chat, idOfTurnAfter(chat.chatId, latest), beginning));
  return isRunning(head, token)
    ? { kind: 'begun', head, plan, run, content, isSenderBehind }
    : { kind: 'outrun', rival: head };
}

/** A write that failed may have lost only its reply. */
async function storedDespite(error: unknown, chat: Chat, snapshotId: string, beginning: Beginning): Promise<Head> {
  if (isPublicError(error)) {
    throw error;
  }
  const head = await chat.headOf(snapshotId).catch(ignore);
  if (head && isRunning(head, beginning.token)) {
    return head;
  }
  void releaseIfStored(chat, snapshotId, beginning);
  throw error;
}

/** The write may still land. Nobody runs that turn, so it would lock the chat until it has missed its heartbeats. */
async function releaseIfStored(chat: Chat, snapshotId: string, { token, heartbeatMs }: Beginning): Promise<void> {
  const error = publicError('UNAVAILABLE', 'The answer could not be begun.');
  async function isSettled(): Promise<boolean> {
    const head = await chat.headOf(snapshotId);
    if (head && isRunning(head, token)) {
      await chat.update(head, (current) => closedHeader(current, { kind: 'failed', error }));
    }
    return head !== undefined;
  }

  const deadline = performance.now() + heartbeatMs * MISSED_HEARTBEATS;
  do {
    await delay(LOOK_AGAIN_MS, undefined, { ref: false });
  } while (performance.now() < deadline && !(await isSettled().catch(ignore)));
}
