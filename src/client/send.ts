import type { StreamEnd } from '../genkit/agent-stream';
import type { AgentInput } from '../genkit/protocol';
import type { NextTurn } from '../history/next-turn';
import { toResume } from '../history/resume';
import { askWithStore } from './ask-with-store';
import type { GenkitChatTransportConfig } from './config';
import type { LiveTurn } from './live-turn';
import type { Plan } from './plan';
import { sendWithoutStore } from './send-without-store';
import { askWithLessIfRefused } from './with-less';

export function send(plan: Plan, turn: LiveTurn, config: GenkitChatTransportConfig): Promise<StreamEnd> {
  const post = (next: NextTurn) => sendInItsMode({ ...plan, next }, turn, config);
  return plan.next.kind === 'ask' ? askWithLessIfRefused(plan.next, turn, post) : post(plan.next);
}

/** Sends a turn in the form that its server needs. It tries another form only after a refusal shows that nothing ran. */
async function sendInItsMode(plan: Plan, turn: LiveTurn, config: GenkitChatTransportConfig): Promise<StreamEnd> {
  const mode = config.stateManagement ?? (plan.server === 'without-store' ? 'client' : plan.server);
  if (mode === 'client') {
    return sendWithoutStore(plan, turn);
  }
  const withStore = await sendWithStore(plan, turn, config);
  if (mode || !isWrongMode(withStore)) {
    return withStore;
  }
  const withoutStore = await sendWithoutStore(plan, turn);
  return isWrongMode(withoutStore) ? withStore : withoutStore;
}

function sendWithStore(plan: Plan, turn: LiveTurn, config: GenkitChatTransportConfig): Promise<StreamEnd> {
  const { next, intent } = plan;
  if (next.kind === 'ask') {
    return askWithStore({ ...plan, next }, turn, config);
  }
  const data: AgentInput = next.kind === 'answer-calls' ? { resume: toResume(next.calls) } : {};
  // By session alone, so that a second tab's answer finds the call closed.
  return turn.post({ data, init: { sessionId: turn.route.sessionId }, genkitChat: intent });
}

/** An agent refuses the wrong mode before it runs anything, often with the reason hidden. */
function isWrongMode({ kind, hasBegun }: StreamEnd): boolean {
  return kind === 'error-frame' && !hasBegun;
}
