import type { UIMessage } from 'ai';
import type { Message } from '../../../genkit/protocol';
import { restore } from '../../../history/restore';
import { copyAsJson } from '../../../util/json';
import type { ChatAuth, ChatInfo, TurnEnd } from '../hooks';
import type { Header } from '../store/turn-store';
import { splitIntoTurns } from './decide/chat-turns';
import { turnOf } from './endings';
import { reportOnClosed } from './results';
import type { Rules } from './rules';
import { forClient } from './view/shown-messages';

const OUTCOMES: Record<string, TurnEnd['outcome']> = {
  aborted: 'stopped',
  failed: 'failed',
  interrupted: 'interrupted',
};

/** The answer of a closed turn among the messages that it ended with. One without output has no parts. */
export function answerIn(shown: UIMessage[], closed: Header): UIMessage {
  const last = shown.at(-1);
  const genkit = { v: 1, finished: true, chatServer: true, ...reportOnClosed(closed, []) };
  return last?.role === 'assistant'
    ? last
    : { id: turnOf(closed)?.answerId ?? '', role: 'assistant', metadata: { genkit }, parts: [] };
}

/** Never rejects. `read` is called only if the app has the hook. */
export async function tellOfTurnEnd(
  closed: Header,
  read: () => Promise<{ chat: ChatInfo; auth: ChatAuth; messages: Message[] }>,
  { onTurnEnd, errors }: Rules,
): Promise<void> {
  if (!onTurnEnd) {
    return;
  }
  try {
    const { chat, auth, messages } = await read();
    const state = { messages: forClient(messages.slice(splitIntoTurns(messages).at(-1)?.start)), genkitChat: { v: 1 } };
    const answer = answerIn(restore(copyAsJson({ snapshotId: closed.snapshotId, state })), closed);
    const { usage } = turnOf(closed) ?? {};
    await onTurnEnd({
      chat,
      auth,
      outcome: OUTCOMES[closed.finishReason ?? ''] ?? 'finished',
      usage: { ...usage, totalTokens: usage?.totalTokens ?? 0 },
      answer,
    });
  } catch (error) {
    errors.report(error);
  }
}
