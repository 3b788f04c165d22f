import { stateOf } from '../messages/client-state';
import { reopen } from '../messages/history';
import { toResponses } from '../messages/resume';
import { packQuestions } from '../messages/stamp';
import type { Message } from '../protocol';
import type { AgentClient, Outcome } from '../wire/agent-client';
import type { LiveTurn } from './live-turn';
import type { Plan } from './plan';

/** Sends a turn, with the whole state, to an agent that keeps nothing. */
export function sendWithoutStore(plan: Plan, agent: AgentClient, turn: LiveTurn): Promise<Outcome> {
  const { earlier, base, questions, calls, resume, record } = plan;
  const state = stateOf(base ? [...earlier, base] : earlier);
  // A continued answer's change replaces its last one, so it is measured from before that answer.
  turn.update({ stateBefore: resume ? stateOf(earlier) : state });

  const history = state.messages ?? [];
  const skipped: Message[] = resume ? [] : [{ role: 'tool', content: toResponses(calls) }];
  const messages = calls.length ? [...reopen(history), ...skipped] : history;
  const data = resume ? { resume } : { message: packQuestions({ questions, answerId: record.answerId }) };
  return agent.run({ data, init: { state: { ...state, messages, sessionId: agent.sessionId } } }, turn);
}
