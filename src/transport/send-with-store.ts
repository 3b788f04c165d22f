import { GenkitChatError } from '../genkit-chat-error';
import { type OpenCall, openCallsOf, SKIPPED, toSkippingResponses } from '../messages/answers';
import { restore } from '../messages/restore';
import { snapshotBefore } from '../messages/snapshot-before';
import { packQuestions } from '../messages/stamp';
import { answerMetadataOf, isFinishedAnswer } from '../messages/ui-parts';
import { type AgentRequest, isRequest, type ResponsePart } from '../protocol';
import type { AgentClient, Outcome, StreamListener } from '../wire/agent-client';
import type { Plan } from './plan';

const MAX_HIDDEN_TURNS = 3;

/** Sends a turn to an agent that keeps its sessions. */
export async function sendWithStore(
  plan: Plan,
  agent: AgentClient,
  listener: StreamListener,
  branching: boolean,
): Promise<Outcome> {
  const { sessionId } = agent;
  const { base, questions, calls, resume, isRedo, record } = plan;
  // By session alone, so that a second tab's answer finds the call closed.
  if (resume) return agent.run({ data: { resume }, init: { sessionId } }, listener);

  const turn = { questions, answerId: record.answerId, base: base && answerMetadataOf(base).snapshotId };
  const message = packQuestions(turn);

  function post(data: AgentRequest['data'], snapshotId: string | undefined, to = listener): Promise<Outcome> {
    return agent.run({ data, init: { sessionId, ...(branching && snapshotId && { snapshotId }) } }, to);
  }

  /** Genkit takes a message or a resume, never both. Text rides in a response; a file needs a turn of its own. */
  async function ask(open: OpenCall[], snapshotId?: string): Promise<Outcome> {
    if (!open.length) return post({ message }, snapshotId);
    if (message.content.every((part) => part.text)) {
      const text = message.content.map((part) => part.text?.replace(/\n\n$/, '')).join('\n\n');
      return post({ resume: { respond: toSkippingResponses(open, turn, text) } }, snapshotId);
    }
    const unseen: StreamListener = { onChunk: (chunk) => listener.onChunk({ ...chunk, modelChunk: undefined }) };
    let respond = toSkippingResponses(open, { ...turn, questions: [] });
    for (let count = 0; count < MAX_HIDDEN_TURNS; count++) {
      const outcome = await post({ resume: { respond } }, snapshotId, unseen);
      const { result } = outcome;
      if (!result) return { ...outcome, began: outcome.began || count > 0 };
      snapshotId = result.snapshotId;
      respond = (result.message?.content ?? []).filter(isRequest).map(skip);
      if (!respond.length) return { ...(await post({ message }, snapshotId)), began: true };
    }
    throw new GenkitChatError('ABORTED', 'The agent keeps interrupting. Answer its call before you send a file.');
  }

  const named = turn.base ?? (isRedo && questions[0] ? snapshotBefore(sessionId, questions[0].id) : undefined);
  if (branching && named) {
    const outcome = await ask(calls, named);
    // A plain store may refuse the id that only `rewindable` knows with any status.
    const isGone = outcome.error?.status === 'NOT_FOUND' || (!turn.base && outcome.error && !outcome.isErrorFrame);
    if (outcome.began || !isGone) return outcome;
  }
  const mayDiffer = (branching && named) || isRedo || calls.length;
  return ask(mayDiffer ? await callsOpenOnServer(plan, agent) : calls);
}

/** A turn by session alone continues the latest snapshot, whose open calls the screen may no longer show. */
async function callsOpenOnServer({ base, calls }: Plan, agent: AgentClient): Promise<OpenCall[]> {
  try {
    const latest = restore(await agent.getSnapshot({ sessionId: agent.sessionId })).findLast(isFinishedAnswer);
    const open = latest ? openCallsOf(latest) : [];
    const isOnScreen =
      base &&
      open.length === calls.length &&
      open.every(({ part }, index) => part.toolCallId === calls[index]?.part.toolCallId);
    return isOnScreen ? calls : open;
  } catch {
    // The snapshot route is optional; without it the screen is all that we know.
    return calls;
  }
}

function skip({ toolRequest: { name, ref } }: { toolRequest: { name: string; ref?: string } }): ResponsePart {
  return { toolResponse: { name, ref, output: SKIPPED } };
}
