import type { StoredTurn } from '../../../history/stored-turns';
import type { ChatAgent } from '../agent/chat-agent';
import { recentFromIn } from '../agent/compaction/summary';
import type { Head } from '../store/turn-store';
import type { Base, Chat } from './chat';
import type { TurnCommand } from './command';
import { turnsOf, withoutSystem } from './decide/chat-turns';
import { redoneTurnOf, type Situation } from './decide/decide';
import { turnOf } from './endings';
import { revisionOf } from './view/revision';

interface Reading {
  agent: ChatAgent;
  command: TurnCommand;
  keepsVersions: boolean;
}

/** Reads all that deciding on a command takes. This is the one time that a turn reads the history. */
export async function readSituation(chat: Chat, latest: Head | undefined, reading: Reading) {
  const recent = await readFrom(turnOf(latest)?.recentFrom ?? 0, chat, latest, reading);
  const { situation } = recent;
  const { command } = reading;
  if (situation.offset === 0 || command.kind !== 'redo') {
    return recent;
  }
  // A redo from before a summary cannot use it.
  const redone = redoneTurnOf(situation, command);
  const mayBeOlder = !redone && command.goesBack !== 'if-answer-is-new';
  const dropsSummary = redone && recentFromIn(situation.history.slice(0, redone.start)) !== situation.offset;
  return mayBeOlder || dropsSummary ? readFrom(0, chat, latest, reading) : recent;
}

async function readFrom(
  start: number,
  chat: Chat,
  latest: Head | undefined,
  { agent, command, keepsVersions }: Reading,
): Promise<{ base: Base; situation: Situation }> {
  const base = await chat.baseAfter(latest, start);
  const { state, snapshotId, offset } = base;
  const history = state.messages ?? [];
  const situation: Situation = {
    latest,
    revision: revisionOf(latest),
    state,
    snapshotId,
    history,
    offset,
    turns: turnsOf(history, offset),
  };

  if (command.kind === 'answer-calls') {
    const shown = await agent.transformState({ ...state, messages: withoutSystem(history) }, chat.context);
    situation.shownCalls = shown.messages?.at(-1);
  }
  const redone = redoneTurnOf(situation, command);
  if (redone) {
    const head = await headBefore(chat, latest, { ...redone, start: offset + redone.start });
    const snapshot = head && { snapshotId: head.snapshotId, state: (await chat.read(head, head.length)).state };
    situation.past = { snapshot, keepsVersions };
  }
  return { base, situation };
}

async function headBefore(
  chat: Chat,
  latest: Head | undefined,
  { stamp, start }: StoredTurn,
): Promise<Head | undefined> {
  if (stamp?.base || start === 0) {
    return chat.headOf(stamp?.base);
  }
  // Another client stored the turn, and left no note of where it began.
  const visited = new Set<string>();
  for (let head = latest; head && !visited.has(head.snapshotId); head = await chat.headOf(head.parentId)) {
    // A snapshot of the chat server may be from another version.
    if ((head.status ?? 'completed') === 'completed' && !head.record?.turn && head.length <= start) {
      return head;
    }
    visited.add(head.snapshotId);
  }
  return undefined;
}
