import type { StreamEnd } from '../genkit/agent-stream';
import type { AgentInput, Message, SessionState } from '../genkit/protocol';
import { responseTo } from '../history/call-answers';
import { rebuildState, withCallsOpen } from '../history/client-state';
import { type Ask, beforeOpenCalls } from '../history/next-turn';
import { packQuestions } from '../history/questions';
import { toResume } from '../history/resume';
import type { LiveTurn } from './live-turn';
import type { Plan } from './plan';
import { unlessResponsesRefused } from './refused-responses';

/** Sends a turn, with the whole state, to an agent that keeps nothing. */
export function sendWithoutStore({ next, record }: Plan, turn: LiveTurn): Promise<StreamEnd> {
  // A continued answer's change replaces its last one, so it is measured from before that answer.
  const stateBefore = rebuildState(next.earlier);
  turn.updateRecord({ stateBefore });

  function post(data: AgentInput, state: SessionState, messages: Message[]): Promise<StreamEnd> {
    return turn.post({ data, init: { state: { ...state, messages, sessionId: turn.route.sessionId } } });
  }

  function ask({ questions, skipped }: Ask, state: SessionState): Promise<StreamEnd> {
    const history = state.messages ?? [];
    const skipping: Message = { role: 'tool', content: skipped.map(responseTo) };
    const message = packQuestions({ questions, answerId: record.answerId });
    return post({ message }, state, skipped.length > 0 ? [...withCallsOpen(history), skipping] : history);
  }

  if (next.kind !== 'ask') {
    const state = rebuildState([...next.earlier, next.answer]);
    return post({ resume: toResume(next.calls) }, state, withCallsOpen(state.messages ?? []));
  }
  return unlessResponsesRefused(turn, ask(next, stateBefore), () => {
    const again = beforeOpenCalls(next);
    return again && ask(again, rebuildState(again.earlier));
  });
}
