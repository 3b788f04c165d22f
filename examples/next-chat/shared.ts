// What the server and the browser must agree on.

export const ROUTE = '/api/chat';
export const PAGE_SIZE = 20;

export function isUuid(text: string): boolean {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(text);
}

/** What a running tool passes to `sendChunk`. */
export interface Progress {
  label: string;
  percent: number;
}

/** The agent's custom state: the keys of the reminders that were set in this version of the chat. */
export type ChatState = { reminders: string[] };

/** The `data-chart` part of an answer. */
export type Chart = { title: string; bars: [label: string, value: number][] };
