export const STREAM_ID_HEADER = 'x-genkit-stream-id';

/** On every answer of the chat server: the milliseconds between its heartbeats. */
export const HEARTBEAT_HEADER = 'x-genkit-chat-heartbeat';

export function readHeartbeat({ headers }: Response): number | undefined {
  return Number(headers.get(HEARTBEAT_HEADER)) || undefined;
}
