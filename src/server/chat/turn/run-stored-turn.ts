import type { AgentResult, Message } from '../../../genkit/protocol';
import { appMetadataOf } from '../../../translate/translator';
import type { TurnPlan } from '../plan/plan-turn';
import { AgentRun } from '../run/agent-run';
import type { ChatAgent } from '../run/chat-agent';
import type { ChatSnapshot } from '../store/snapshots';
import type { StoredChat } from '../store/stored-chat';
import { resultOf, turnOf, unstoredResultOf } from '../store/stored-turn';
import type { Feed } from '../stream/feed';
import { SentMessage } from '../stream/sent-message';
import { DraftSaver } from './draft-saver';

interface StoredTurnRun {
  chat: StoredChat;
  agent: ChatAgent;
  snapshot: ChatSnapshot;
  plan: TurnPlan;
  feed: Feed;
  stopSignal: AbortSignal;
}

/** Runs the agent on a turn that holds the chat's lock, closes the turn, and gives the result of what is stored. */
export async function runStoredTurn({
  chat,
  agent,
  snapshot,
  plan,
  feed,
  stopSignal,
}: StoredTurnRun): Promise<AgentResult> {
  const sent = new SentMessage();
  const run: AgentRun = new AgentRun(plan, {
    errors: chat.services.errors,
    saveDraft: () => saver.save(),
    send(chunk) {
      sent.add(chunk);
      feed.add(chunk);
    },
  });
  const saver = new DraftSaver(chat, snapshot, { draft: () => run.state(), stop: () => run.stop() });
  stopSignal.addEventListener('abort', () => run.stop());
  if (stopSignal.aborted) {
    run.stop();
  }

  saver.start();
  const ending = await run.run(agent, chat);
  const stored = await saver.close(run.state(), ending);
  const { token, isAbandoned } = turnOf(stored) ?? {};
  if (!stored || token !== turnOf(snapshot)?.token) {
    return unstoredResultOf({ kind: 'stopped' });
  }
  if (isAbandoned) {
    return resultOf(stored, { isStreamIncomplete: true });
  }
  return { ...resultOf(stored), message: { ...sent.message(), metadata: await shownMetadataOf(stored, agent, chat) } };
}

/** The metadata of the answer's last message, as far as `clientTransform.state` lets it out. */
async function shownMetadataOf(
  { state = {} }: ChatSnapshot,
  agent: ChatAgent,
  chat: StoredChat,
): Promise<Message['metadata']> {
  const lastSpoken = (messages: Message[] = []) => messages.findLast(({ role }) => role !== 'tool');
  const last = lastSpoken(state.messages);
  if (last?.role !== 'model' || Object.keys(appMetadataOf(last)).length === 0) {
    return undefined;
  }
  return appMetadataOf(lastSpoken((await agent.transformState(state, chat.options)).messages));
}
