import type { StoredTurn } from '../../../history/stored-turns';
import type { ChatAgent } from '../agent/chat-agent';
import { recentFromIn } from '../agent/compaction/summary';
import type { Head } from '../store/turn-store';
import type { Base, Chat } from './chat';
import type { TurnCommand } from './command';
import { findTurnAsking, splitIntoTurns, withoutSystem } from './decide/chat-turns';
import { findRedoneTurn, type Situation } from './decide/decide';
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
  const start = situation.offset > 0 ? await startOfNeeded(chat, situation, reading.command) : 0;
  return start < situation.offset ? readFrom(start, chat, latest, reading) : recent;
}

/** Most commands need only what follows the summary. */
async function startOfNeeded(chat: Chat, recent: Situation, command: TurnCommand): Promise<number> {
  const redone = findRedoneTurn(recent, command);
  if (redone) {
    // A redo from before a summary cannot use it, but it can use the one before that.
    const keepsSummary = recentFromIn(recent.history.slice(0, redone.start)) === recent.offset;
    return keepsSummary ? recent.offset : (turnOf(await chat.readHead(redone.stamp?.base))?.recentFrom ?? 0);
  }
  const mayRedoOlder = command.kind === 'redo' && command.goesBack !== 'if-answer-is-new';
  // An unanswered question travels along with later ones, so it may be stored already.
  const travelling = 'questions' in command ? command.questions.slice(0, -1) : [];
  return mayRedoOlder || travelling.some(({ id }) => !findTurnAsking(recent, id)) ? 0 : recent.offset;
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
    turns: splitIntoTurns(history, offset),
  };

  if (command.kind === 'answer-calls') {
    const shown = await agent.transformState({ ...state, messages: withoutSystem(history) }, chat.context);
    situation.shownCalls = shown.messages?.at(-1);
  }
  const redone = findRedoneTurn(situation, command);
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
    return chat.readHead(stamp?.base);
  }
  // Another client stored the turn, and left no note of where it began.
  const visited = new Set<string>();
  for (let head = latest; head && !visited.has(head.snapshotId); head = await chat.readHead(head.parentId)) {
    // A snapshot of the chat server may be from another version.
    if ((head.status ?? 'completed') === 'completed' && !head.record?.turn && head.length <= start) {
      return head;
    }
    visited.add(head.snapshotId);
  }
  return undefined;
}
