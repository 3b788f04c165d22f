import { GenkitChatError } from '../genkit-chat-error';
import { isEqualJson } from '../json';
import { type OpenCall, openCallsOf } from '../messages/open-calls';
import { restore } from '../messages/restore';
import { toSkippingResponses } from '../messages/resume';
import { snapshotBefore } from '../messages/snapshot-before';
import { packQuestions } from '../messages/stamp';
import { answerMetadataOf } from '../messages/ui-parts';
import type { AgentRequest, Message } from '../protocol';
import type { AgentClient, Outcome, StreamListener } from '../wire/agent-client';
import { getSnapshot } from '../wire/get-snapshot';
import type { GenkitChatTransportConfig } from './config';
import type { Plan } from './plan';

const MAX_HIDDEN_TURNS = 3;

/** Sends a turn to an agent that keeps its sessions. */
export async function sendWithStore(
  plan: Plan,
  agent: AgentClient,
  listener: StreamListener,
  config: GenkitChatTransportConfig,
): Promise<Outcome> {
  const { sessionId } = agent;
  const { branching = true } = config;
  const { base, questions, calls, resume, record } = plan;
  const { answerId, isRedo } = record;
  // By session alone, so that a second tab's answer finds the call closed.
  if (resume) return agent.run({ data: { resume }, init: { sessionId } }, listener);

  const turn = { questions, answerId, base: base && answerMetadataOf(base).snapshotId };
  const message = packQuestions(turn);

  function post(data: AgentRequest['data'], snapshotId: string | undefined, to = listener): Promise<Outcome> {
    return agent.run({ data, init: { sessionId, ...(branching && snapshotId && { snapshotId }) } }, to);
  }

  /** Genkit takes a message or a resume, never both. Text rides in a response; a file needs a turn of its own. */
  async function ask(open: OpenCall[], snapshotId?: string, hiddenTurns = 0): Promise<Outcome> {
    if (!open.length) return post({ message }, snapshotId);
    const texts = message.content.map((part) => part.text?.trimEnd());
    if (texts.every(Boolean))
      return post({ resume: { respond: toSkippingResponses(open, turn, texts.join('\n\n')) } }, snapshotId);
    if (hiddenTurns === MAX_HIDDEN_TURNS)
      throw new GenkitChatError('ABORTED', 'Answer the call before you send a file.');

    const respond = toSkippingResponses(open, { ...turn, questions: [] });
    const unseen: StreamListener = { onChunk: (chunk) => listener.onChunk({ ...chunk, modelChunk: undefined }) };
    const outcome = await post({ resume: { respond } }, snapshotId, unseen);
    const { result } = outcome;
    return result
      ? { ...(await ask(openCallsIn(result.message), result.snapshotId, hiddenTurns + 1)), began: true }
      : outcome;
  }

  /** A turn by session alone continues the latest snapshot, whose open calls the screen may no longer show. */
  async function callsOpenOnServer(): Promise<OpenCall[]> {
    const { state } = await getSnapshot(config, sessionId, agent.post, { sessionId });
    const open = openCallsIn(state?.messages?.findLast(({ role }) => role !== 'user'));
    const [stored, shown] = [open, calls].map((list) => list.map(({ part }) => [part.type, part.input]));
    // Where both mean the same calls, the screen also has their answers.
    return isEqualJson(stored, shown) ? calls : open;
  }

  const named = turn.base ?? (isRedo && questions[0] ? snapshotBefore(sessionId, questions[0].id) : undefined);
  if (branching && named) {
    const outcome = await ask(calls, named);
    // A plain store may refuse the id that only `rewindable` knows with any status.
    const isGone = outcome.error?.status === 'NOT_FOUND' || (!turn.base && outcome.error && !outcome.isFrame);
    if (outcome.began || !isGone) return outcome;
  }
  const mayDiffer = (branching && named) || isRedo || calls.length;
  // The snapshot route is optional; without it the screen is all that we know.
  return ask(mayDiffer ? await callsOpenOnServer().catch(() => calls) : calls);
}

function openCallsIn(message: Message | undefined): OpenCall[] {
  return restore({ state: { messages: message && [message] } }).flatMap(openCallsOf);
}
