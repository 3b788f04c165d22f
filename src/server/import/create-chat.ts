// Makes a chat from UI messages. It is one closed snapshot, and so all or nothing.

import { randomUUID } from 'node:crypto';
import type { UIMessage } from 'ai';
import * as v from 'valibot';
import { type ChatMetadata, mergeMetadata } from '../../formats/chat-list';
import type { Artifact, Message } from '../../genkit/protocol';
import { AnyObject, maybe } from '../../util/schema';
import type { ChatAgent } from '../agent/chat-agent';
import { assertIsReadable, assertIsValidState, noCatalog } from '../engine/admission';
import { idOfTurnAfter, turnOf } from '../engine/heads';
import { findWaitingMessage } from '../engine/open-calls';
import { splitIntoTurns } from '../engine/questions';
import type { Rules } from '../engine/rules';
import type { Chat } from '../engine/stored-chat';
import { ArtifactsSchema } from '../engine/update-state';
import { badRequest, publicError, unlessDeleted } from '../errors';
import { countBytesApartFromFiles, describeLimit, type Limits } from '../limits';
import { checkTitle } from '../list';
import { object, toStorable, validate } from '../request-body';
import type { Header } from '../store';
import { lastReportIn } from '../stored-answer';
import { atMessage, checkMessage } from './check-messages';
import { ImportedFiles } from './imported-files';
import { toStoredMessages } from './stored-messages';

/** What `chats.createChat` makes a chat of. All that `chats.loadChat` gives fits. */
export interface NewChat {
  /** Messages of the user and the assistant, oldest first. */
  messages?: UIMessage[];
  /**
   * Its name in the list.
   * @default the start of its first question
   */
  title?: string;
  /**
   * Its place in the list.
   * @default now
   */
  updatedAt?: Date | string;
  /** It needs `postgresStore`. */
  metadata?: ChatMetadata;
  /** It has to fit the agent's `stateSchema`. */
  custom?: unknown;
  artifacts?: Artifact[];
}

const TimeSchema = v.pipe(
  v.union([v.date(), v.string()]),
  v.transform((time) => new Date(time)),
  v.date('Expected a time'),
  v.minValue(new Date(0), 'Expected a time since 1970'),
  v.transform((time) => new Date(Math.min(time.getTime(), Date.now())).toISOString()),
);

const NewChatSchema = object({
  messages: v.optional(v.array(v.unknown()), []),
  title: maybe(v.string()),
  updatedAt: maybe(TimeSchema),
  metadata: maybe(AnyObject),
  custom: v.optional(v.unknown()),
  artifacts: ArtifactsSchema,
});

/** `open` gives any chat, for the same user to read. */
export async function createChat(
  chat: Chat,
  agent: ChatAgent,
  given: NewChat,
  rules: Rules & { open(chatId: string): Chat },
): Promise<void> {
  const { messages: rows, title, updatedAt, metadata } = validate(NewChatSchema, given);
  if (metadata && Object.keys(metadata).length > 0 && !rules.catalog) {
    throw noCatalog();
  }
  const entry = {
    title: title === undefined ? undefined : checkTitle(title),
    updatedAt,
    metadata: mergeMetadata({}, toStorable(metadata ?? {}, 'metadata')),
  };
  const state = toStorable({ custom: given.custom, artifacts: given.artifacts }, 'The state');
  await assertIsValidState(state, agent);
  if (await chat.peek().catch(unlessDeleted)) {
    throw idIsTaken();
  }

  const files = new ImportedFiles(chat, rules, rules.open);
  const messages = await readMessages(rows, files, idOfTurnAfter(chat.chatId, undefined), rules.limits);
  assertIsReadable(messages, state, rules.limits);

  await rules.catalog?.forgetDelete(chat.chatId);
  const turn = {
    requestId: randomUUID(),
    answerId: splitIntoTurns(messages).at(-1)?.answerId ?? '',
    token: randomUUID(),
  };
  const base = { head: undefined, offset: 0, state: {} };
  try {
    await files.store();
    const snapshot = { status: 'completed', finishReason: findEnd(messages), turn, entry, base } as const;
    const stored = await chat.append(undefined, { ...snapshot, state: { ...state, messages } });
    if (turnOf(stored)?.token !== turn.token) {
      throw idIsTaken();
    }
  } catch (error) {
    await files.removeUnlessChatExists().catch(rules.errors.report);
    throw error;
  }
}

async function readMessages(rows: unknown[], files: ImportedFiles, base: string, limits: Limits): Promise<Message[]> {
  const ids = new Set<string>();
  const shown: UIMessage[] = [];
  for (const [index, row] of rows.entries()) {
    shown.push(await atMessage(index, () => files.take(checkMessage(row, ids))));
  }
  const stored = toStoredMessages(shown, base);
  const tooLarge = stored.findIndex((each) =>
    each.some((message) => countBytesApartFromFiles([message]) > limits.messageBytes),
  );
  if (tooLarge >= 0) {
    throw badRequest(`messages[${tooLarge}]: The message is larger than ${describeLimit(limits, 'messageBytes')}.`);
  }
  return stored.flat();
}

/** As a turn would have ended, for the chat's status. */
function findEnd(messages: Message[]): Header['finishReason'] {
  if (findWaitingMessage(messages)) {
    return 'interrupted';
  }
  return lastReportIn(messages).error ? 'failed' : 'stop';
}

function idIsTaken() {
  return publicError('ALREADY_EXISTS', 'There is a chat with this id already.');
}
