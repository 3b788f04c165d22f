// A command as the chat server takes it: in one request, whatever it is.

import type { Command } from '../formats/command';
import type { StreamEnd } from '../genkit/agent-stream';
import { toChatError } from '../genkit/errors';
import { packQuestions } from '../history/questions';
import { assertAreAnswered } from '../history/resume';
import type { Outgoing } from './command';
import type { LiveTurn } from './live-turn';
import { storedOpeningIds } from './storage';

export async function sendToChatServer({ command, next }: Outgoing, turn: LiveTurn): Promise<StreamEnd> {
  if (next.kind === 'answer') {
    assertAreAnswered(next.calls);
  }
  try {
    return await post(command, turn);
  } catch (error) {
    const carriesAnswers = 'questions' in command && command.answers.some(({ kind }) => kind !== 'skip');
    if (!carriesAnswers || toChatError(error).httpStatus !== 413) {
      throw error;
    }
    // An answer that is too large would travel with every later message. Without it, the server skips the calls.
    return post({ ...command, answers: [] }, turn);
  }
}

function post(command: Command, turn: LiveTurn): Promise<StreamEnd> {
  const { sessionId } = turn.route;
  const genkitChat = describeCommand(command, sessionId);
  if (!('questions' in command)) {
    // Genkit's own route would run a turn with no input. The unknown snapshot makes it refuse.
    return turn.post({ data: {}, init: { sessionId, snapshotId: command.kind }, genkitChat });
  }
  const { questions, answerId, greeting } = command;
  const message = packQuestions({ questions, answerId, greeting });
  return turn.post({ data: { message }, init: { sessionId }, genkitChat });
}

/** A command as it travels under `genkitChat`. Its messages are in `data`, where Genkit's own route expects them. */
export function describeCommand(command: Command, sessionId: string): object {
  const questionIds = command.seen.answerId ? undefined : storedOpeningIds(sessionId);
  return {
    ...command,
    seen: { ...command.seen, questionIds },
    questions: undefined,
    greeting: undefined,
    isEdit: undefined,
  };
}
