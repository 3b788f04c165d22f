// A Genkit snapshot as a header and a state, and back.
import type { SessionSnapshot } from 'genkit/beta';
import { type ChatRecord, type ChatState, readChatRecord } from '../../../formats/chat-record';
import { fieldsOf, isString } from '../../../util/json';
import type { Head, Header } from './turn-store';

export type ChatSnapshot = Omit<SessionSnapshot, 'state'> & { state?: ChatState };

export function toHeader({ state, sessionId = state?.sessionId ?? '', ...fields }: ChatSnapshot): Header {
  return { ...fields, chatId: sessionId, record: readChatRecord(state) ?? toUnreadableRecord(state) };
}

/** A damaged record, or one of a later version, still shuts others out. No user and no agent has an empty name. */
function toUnreadableRecord(state: ChatState | undefined): ChatRecord | undefined {
  const { owner, agent } = fieldsOf(state?.genkitChat);
  const nameOf = (value: unknown) => (value === undefined || isString(value) ? value : '');
  return state?.genkitChat ? { v: 1, owner: nameOf(owner), agent: nameOf(agent) } : undefined;
}

/** The state without what the header holds. */
export function withoutHeader({ sessionId: _, genkitChat: __, ...state }: ChatState = {}): ChatState {
  return state;
}

export function toSnapshot(header: Header & Partial<Head>, state: ChatState): ChatSnapshot {
  const { chatId: sessionId, record: genkitChat, length: _, readAt: __, ...fields } = header;
  return { ...fields, sessionId, state: { ...state, sessionId, genkitChat } };
}

export function withFirstHeartbeat(header: Header, now: number): Header {
  return header.status === 'pending' ? { ...header, heartbeatAt: new Date(now).toISOString() } : header;
}
