// Picks the route for a turn. It tries another form of a request only after a refusal shows that nothing ran.

import type { UIMessage } from 'ai';
import type { StreamEnd } from '../genkit/agent-stream';
import { type GenkitChatError, toChatError } from '../genkit/errors';
import { isRefusal, isVague } from '../genkit/quirks';
import { hasFiles, withoutFiles } from '../history/ui-messages';
import { sendToChatServer } from './chat-route';
import type { Outgoing } from './command';
import { sendToGenkitRoute } from './genkit-route';
import type { LiveTurn } from './live-turn';

export async function send(outgoing: Outgoing, turn: LiveTurn): Promise<StreamEnd> {
  const { command, next } = outgoing;
  if (next.kind !== 'ask' || !('questions' in command)) {
    return sendOnItsRoute(outgoing, turn);
  }
  if (turn.link && outgoing.server === 'chat-server') {
    return sendOnItsRoute(outgoing, turn);
  }
  const post = (questions: UIMessage[]) =>
    sendOnItsRoute({ ...outgoing, next: { ...next, questions }, command: { ...command, questions } }, turn);
  const first = post(next.questions);
  // If the request itself is refused, the hook finds out which of its unsent messages is at fault.
  if (turn.link && command.questions.length > 1) {
    await first;
  }
  return askWithLessIfRefused(next.questions, turn, first, post);
}

async function sendOnItsRoute(outgoing: Outgoing, turn: LiveTurn): Promise<StreamEnd> {
  if (outgoing.server === 'chat-server' && turn.config.stateManagement !== 'client') {
    return sendToChatServer(outgoing, turn);
  }
  try {
    return await sendToGenkitRoute(outgoing, turn);
  } catch (error) {
    // The chat server takes a plain message that was written for Genkit's route, but no answers to calls.
    const { next } = outgoing;
    const hasAnswers = next.kind !== 'ask' || next.skipped.length > 0;
    const isMisaddressed = turn.isRefusedByChatServer && toChatError(error).httpStatus === 400 && hasAnswers;
    return isMisaddressed && turn.config.stateManagement !== 'client'
      ? sendToChatServer(outgoing, turn)
      : Promise.reject(error);
  }
}

/**
 * A question that got no answer travels with the next one. If that is refused before anything ran, it is posted again
 * without the earlier questions' files, and then without those questions. If nothing helps, the first error stands.
 */
async function askWithLessIfRefused(
  all: UIMessage[],
  turn: LiveTurn,
  first: Promise<StreamEnd>,
  post: (questions: UIMessage[]) => Promise<StreamEnd>,
): Promise<StreamEnd> {
  let error = await findRefusal(first, turn);
  if (error && turn.isRefusedByChatServer) {
    noteRefusal(all, error, turn);
    return first;
  }
  for (const questions of error ? triesAfter(error, all) : []) {
    const attempt = post(questions);
    error = await findRefusal(attempt, turn);
    if (!error) {
      const hasFailed = await attempt.then(
        ({ kind }) => kind !== 'finished',
        () => !turn.isStreamOpen,
      );
      return hasFailed && !turn.isShown ? first : attempt;
    }
  }
  // By now only the last question was in the request, so it need not be uploaded again to find that out.
  if (error?.httpStatus === 413) {
    noteRefusal(all.slice(-1), error, turn);
  }
  return first;
}

/** The request itself was at fault, so it must not travel again. Its last question is blamed first, and then all. */
function noteRefusal(questions: UIMessage[], { status }: GenkitChatError, { storage, link }: LiveTurn): void {
  const suspects = storage.readRefusals().length > 0 ? questions : questions.slice(-1);
  if (status === 'INVALID_ARGUMENT' && !link) {
    storage.addRefusals(
      suspects.map((question) => ({ id: question.id, refused: hasFiles(question) ? 'files' : 'all' })),
    );
  }
}

async function findRefusal(attempt: Promise<StreamEnd>, turn: LiveTurn): Promise<GenkitChatError | undefined> {
  try {
    const outcome = await attempt;
    // The chat server has stored the questions by then, and has tried all this itself.
    const error = outcome.kind === 'finished' || turn.isShown || turn.isOnChatServer ? undefined : outcome.error;
    return error && (isRefusal(error) || isVague(error)) ? error : undefined;
  } catch (cause) {
    // Once a request has been accepted, an HTTP error answers a reconnect, and the turn may have run.
    const error = toChatError(cause);
    return !turn.isStreamOpen && (error.httpStatus === 400 || error.httpStatus === 413) ? error : undefined;
  }
}

function triesAfter(error: GenkitChatError, questions: UIMessage[]): UIMessage[][] {
  const [earlier, last] = [questions.slice(0, -1), questions.slice(-1)];
  const texts = earlier.flatMap(withoutFiles);
  const withoutEarlierFiles = earlier.some(hasFiles) ? [[...texts, ...last]] : [];
  if (isVague(error)) {
    // Genkit also gives these for any exception, which no text is the cause of. An outage may be over by now.
    return withoutEarlierFiles.length > 0 ? [questions, ...withoutEarlierFiles] : [];
  }
  return texts.length > 0 ? [...withoutEarlierFiles, last] : withoutEarlierFiles;
}
