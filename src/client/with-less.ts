import type { UIMessage } from 'ai';
import type { StreamEnd } from '../genkit/agent-stream';
import { type GenkitChatError, isRefusal, isVague, toChatError } from '../genkit/errors';
import type { Ask } from '../history/next-turn';
import { hasFiles, withoutFiles } from '../history/ui-messages';
import type { LiveTurn } from './live-turn';
import type { ChatStorage } from './storage';

/**
 * A question that got no answer travels with the next one. If that is refused before anything ran, it is posted again
 * without the earlier questions' files, and then without those questions. If nothing helps, the first error stands.
 */
export async function askWithLessIfRefused(
  ask: Ask,
  turn: LiveTurn,
  post: (ask: Ask) => Promise<StreamEnd>,
): Promise<StreamEnd> {
  const first = post(ask);
  let error = await refusalOf(first, turn);
  if (error && turn.isRefusedByChatServer) {
    noteRefusal(ask.questions, error, turn.storage);
    return first;
  }
  for (const questions of error ? triesAfter(error, ask.questions) : []) {
    const attempt = post({ ...ask, questions });
    error = await refusalOf(attempt, turn);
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
    noteRefusal(ask.questions.slice(-1), error, turn.storage);
  }
  return first;
}

/** The request itself was at fault, so it must not travel again. Its last question is blamed first, and then all. */
function noteRefusal(questions: UIMessage[], { status }: GenkitChatError, storage: ChatStorage): void {
  const suspects = storage.readRefusals().length > 0 ? questions : questions.slice(-1);
  if (status === 'INVALID_ARGUMENT') {
    storage.addRefusals(
      suspects.map((question) => ({ id: question.id, refused: hasFiles(question) ? 'files' : 'all' })),
    );
  }
}

async function refusalOf(attempt: Promise<StreamEnd>, turn: LiveTurn): Promise<GenkitChatError | undefined> {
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
