import { readTurnStamp } from '../../../../formats/stamp';
import type { Message } from '../../../../genkit/protocol';
import { asks, type StoredTurn } from '../../../../history/stored-turns';
import { badRequest } from '../../errors';
import type { Anchors, Head, Place } from '../../store/turn-store';
import type { Base, Chat } from '../chat';
import { findTurnAsking, splitIntoTurns } from '../decide/chat-turns';

/** Where a page ends, and the snapshot that its last answer ended with. */
interface Cursor extends Place {
  snapshotId: string | undefined;
}

export function parseCursor(cursor: string): Cursor {
  const [, position, anchor, snapshotId] = /^(\d{1,9})~([\w-]*)~(.*)$/s.exec(cursor) ?? [];
  if (position === undefined) {
    throw badRequest('before is not an olderCursor that loadChat gave.');
  }
  return { position: Number(position), anchor: anchor || undefined, snapshotId: snapshotId || undefined };
}

/** A stretch of a chat's history, which is read backwards for as far as it is needed. Positions are the chat's own. */
export class Window {
  private constructor(
    private readonly chat: Chat,
    private readonly head: Head | undefined,
    private offset: number,
    private messages: Message[],
    private anchors: Anchors,
  ) {}

  static of(chat: Chat, { head, offset, state, anchors = [] }: Base): Window {
    return new Window(chat, head, offset, state.messages ?? [], anchors);
  }

  static endingAt(chat: Chat, head: Head | undefined, { position, anchor }: Place): Window {
    return new Window(chat, head, position, [], [anchor]);
  }

  get end(): number {
    return this.offset + this.messages.length;
  }

  slice(start: number, end = this.end): Message[] {
    return this.messages.slice(start - this.offset, end - this.offset);
  }

  /** Where the turns begin that hold the last `limit` UI messages before `end`. */
  async startOfPage(limit: number, end = this.end): Promise<number> {
    const isEnough = (_: StoredTurn, count: number) => count >= limit;
    return (await this.findBackwards(end, isEnough, limit + 1))?.start ?? 0;
  }

  /** The turn that holds the message at `position`, or the last turn if there is none. */
  turnAt(position: number): Promise<StoredTurn | undefined> {
    return this.findBackwards(this.end, ({ start }) => start <= position, 2);
  }

  async turnAsking(questionId: string): Promise<StoredTurn | undefined> {
    const turn = await this.findBackwards(this.end, (each) => asks(each, questionId), 2);
    // A search that finds nothing has read the whole chat.
    return (
      turn ?? findTurnAsking({ history: this.messages, turns: splitIntoTurns(this.messages), offset: 0 }, questionId)
    );
  }

  /** The id of the last UI message before a turn. */
  async idBefore(start: number): Promise<string> {
    await this.turnAt(start - 1);
    const turn = this.turnsBefore(start).at(-1);
    return (turn?.replies.length ? turn.answerId : turn?.questions.at(-1)?.id) ?? '';
  }

  cursorBefore(start: number): string | undefined {
    const base = readTurnStamp(this.slice(start)[0] ?? {})?.base;
    return start > 0 ? [start, this.anchors[start - this.offset], base].join('~') : undefined;
  }

  /** `count` is the number of UI messages from that turn to `end`. */
  private async findBackwards(
    end: number,
    isWanted: (turn: StoredTurn, count: number) => boolean,
    firstStep: number,
  ): Promise<StoredTurn | undefined> {
    for (let step = firstStep; ; step *= 2) {
      let count = 0;
      for (const turn of this.turnsBefore(end).reverse()) {
        count += turn.questions.length + Math.min(turn.replies.length, 1);
        if (this.canBeginAt(turn.start) && isWanted(turn, count)) {
          return turn;
        }
      }
      if (this.offset === 0) {
        return undefined;
      }
      await this.widen(step);
    }
  }

  private turnsBefore(end: number): StoredTurn[] {
    return splitIntoTurns(this.slice(this.offset, end), this.offset).map((turn) => ({
      ...turn,
      start: turn.start + this.offset,
    }));
  }

  /** Other user messages are a middleware's, or ride in the response to a call. */
  private canBeginAt(position: number): boolean {
    const index = position - this.offset;
    const message = this.messages[index];
    const isQuestion =
      message?.role === 'user' && (readTurnStamp(message) || this.messages[index - 1]?.role === 'model');
    return position === 0 || Boolean(isQuestion);
  }

  private async widen(count: number): Promise<void> {
    const end = { position: this.offset, anchor: this.anchors[0] };
    const { messages, anchors = [] } = await this.chat.readBefore(this.head, end, count);
    this.offset -= messages.length;
    this.messages = [...messages, ...this.messages];
    this.anchors = [...messages.map((_, index) => anchors[index]), ...this.anchors];
  }
}
