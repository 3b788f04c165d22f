// Changes a chat's custom state and artifacts without a turn.
import * as v from 'valibot';
import { type Artifact, PartSchema, type SessionState } from '../../genkit/protocol';
import { randomId } from '../../util/random-id';
import { openObject } from '../../util/schema';
import type { ChatAgent } from '../agent/chat-agent';
import { scope } from '../agent/scope';
import { toPromptHistory } from '../agent/summary';
import { noSuchChat, publicError } from '../errors';
import type { Limits } from '../limits';
import { toStorable, validate } from '../request-body';
import type { Head } from '../store';
import { assertIsReadable, assertIsValidState } from './admission';
import { isRunning, originOf, turnOf } from './heads';
import type { Chat } from './stored-chat';

export type StateUpdate = Pick<SessionState, 'custom' | 'artifacts'>;

const parts = v.array(PartSchema);
export const ArtifactsSchema = v.optional(v.array(openObject({ name: v.optional(v.string()), parts })));
const UpdateSchema = v.object({
  custom: v.optional(v.unknown()),
  artifacts: v.optional(v.array(openObject({ name: v.string(), parts }))),
});

/** Throws on an update that cannot be stored, or that would wait for the very turn that asks for it. */
export async function checkUpdate(
  chat: Chat,
  agent: ChatAgent,
  given: StateUpdate,
  limits: Limits,
): Promise<StateUpdate> {
  const turn = scope.getStore()?.turn;
  if (turn?.chatId === chat.chatId && !turn.hasEnded) {
    const text =
      "updateChat waits for the chat's turn, so neither that turn nor its onTurnStart can call it. Use ai.currentSession() in a tool or middleware.";
    throw publicError('FAILED_PRECONDITION', text);
  }
  const update = toStorable(given, 'The state');
  validate(UpdateSchema, update);
  assertIsReadable([], update, limits);
  await assertIsValidState(update, agent);
  return update;
}

/** The update is a snapshot that takes the chat's lock as a turn would, and then stands for the turn before it. */
export async function updateState(chat: Chat, update: StateUpdate, limits: Limits): Promise<void> {
  for (;;) {
    const latest = await chat.latest();
    if (!latest) {
      throw noSuchChat();
    }
    if (isRunning(latest)) {
      await chat.untilClosed(latest);
    } else if (await tryToAmend(chat, latest, update, limits)) {
      return;
    }
  }
}

/** Gives false if something else took the lock first. */
async function tryToAmend(chat: Chat, latest: Head, update: StateUpdate, limits: Limits): Promise<boolean> {
  const turn = turnOf(latest);
  const base = await chat.baseAfter(latest, turn?.recentFrom);
  const { custom = base.state.custom } = update;
  const state = {
    ...base.state,
    custom,
    artifacts: withArtifacts(base.state.artifacts, update.artifacts),
    genkitChatBody: base.body,
  };
  assertIsReadable(toPromptHistory(state.messages ?? [], base.offset), state, limits);

  const { finishReason, error, updatedAt } = latest;
  const changeId = randomId();
  const stored = await chat.append(latest, {
    ...{ status: 'completed', finishReason, error, updatedAt },
    ...{ turn, amends: originOf(latest), changeId, base, state },
  });
  const isStored = stored.record?.changeId === changeId;
  await (isStored && chat.forgetBody(base));
  return isStored;
}

function withArtifacts(earlier: Artifact[] | undefined, given: Artifact[] | undefined): Artifact[] | undefined {
  // One without a name is never replaced.
  const entries = [...(earlier ?? []), ...(given ?? [])].map(
    (artifact) => [artifact.name ?? artifact, artifact] as const,
  );
  return given ? [...new Map<unknown, Artifact>(entries).values()] : earlier;
}
