// What the app has to say before a turn is stored.
import { type ChatMetadata, mergeMetadata } from '../../../formats/chat-catalog';
import { readTurnStamp } from '../../../formats/stamp';
import { unpackQuestions } from '../../../history/questions';
import { copyAsJson } from '../../../util/json';
import { publicError } from '../errors';
import { assertUrlsAreAllowed } from '../files/allowed-urls';
import type { ChatInfo } from '../hooks';
import { authOf } from './access';
import type { Chat } from './chat';
import type { TurnCommand } from './command';
import type { Plan, Situation } from './decide/decide';
import type { Rules } from './rules';

export interface Admission {
  /** Unset if no hook needs it. */
  info: ChatInfo | undefined;
  /** To merge into the chat's, once the turn is stored. */
  metadata: ChatMetadata | undefined;
}

/** Throws if the turn is refused. `command` is as its client sent it, with the data of its files. */
export async function admit(
  chat: Chat,
  { latest, history }: Situation,
  plan: Plan,
  command: TurnCommand,
  rules: Rules,
): Promise<Admission> {
  const { allowFileUrl, onTurnStart, onTurnEnd, catalog } = rules;
  const auth = authOf(chat.caller);
  if (rules.files || allowFileUrl) {
    const parts = [...plan.asked.flatMap(({ content }) => content), ...command.answers.respond];
    await assertUrlsAreAllowed(parts, { chatId: chat.chatId, history }, (url) => allowFileUrl?.(url, { auth }));
  }
  const info = onTurnStart || onTurnEnd ? await chat.info(latest) : undefined;
  if (!info || !onTurnStart) {
    return { info, metadata: undefined };
  }

  const sent = new Map(('questions' in command ? command.questions : []).map(({ id, parts }) => [id, parts]));
  const messages = plan.asked
    .flatMap((message) => unpackQuestions(readTurnStamp(message)?.questions ?? [], message.content))
    .map((question) => ({ ...question, parts: sent.get(question.id) ?? question.parts }));
  // Copies, so that the hook cannot change what is stored.
  const { metadata } =
    (await onTurnStart({ ...copyAsJson({ chat: info, messages, answers: plan.decisions }), auth })) ?? {};
  if (metadata && !catalog) {
    throw noCatalog();
  }
  return { info: metadata ? { ...info, metadata: mergeMetadata(info.metadata, metadata) } : info, metadata };
}

export function noCatalog() {
  return publicError('UNIMPLEMENTED', "A chat's metadata, and filters on the list, need postgresStore.");
}
