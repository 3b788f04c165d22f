import type { ChatState } from '../../formats/chat-record';
import type { AgentInput, RequestPart } from '../../genkit/protocol';
import type { TurnUsage } from './meter';

/** How long after its start a call may be run again, or a dead turn be taken over. Idempotency keys expire. */
export const RERUN_MS = 3_600_000;

/** What the agent is to do in one turn. */
export interface Job {
  /** Its messages are those before the run's own output. For a resume they end in the one whose calls it answers. */
  state: ChatState;
  /** How many of the chat's messages come before those. */
  offset: number;
  input: AgentInput;
  /** The restarts whose tool had started before. */
  mayHaveRun?: RequestPart[];
  /** True if the resume is for calls that the screen shows as ended. */
  isRerun?: boolean;
  /** After a takeover: where the turn's own messages begin, which a new stream has to bring again, and its tokens so far. */
  takenOver?: { start: number } & Partial<TurnUsage>;
}
