import { fieldsOf, isRecord, parseJson } from '../json';
import type { Snapshot } from '../protocol';
import { readHttpError, reportedError, unexpectedBody } from './errors';
import type { Post } from './post';

export interface SnapshotOptions {
  url: string;
  /** The route of the agent's `getSnapshotDataAction`. @default `<url>/getSnapshot`, with the query of `url` */
  getSnapshotUrl?: string;
}

/** The session's latest snapshot. It is empty for a new session. */
export async function getSnapshot(
  options: SnapshotOptions,
  sessionId: string,
  post: Post,
  init?: object,
): Promise<Snapshot> {
  const { url, getSnapshotUrl = url.replace(/\/?(?=[?#]|$)/, '/getSnapshot') } = options;
  const response = await post(getSnapshotUrl, { data: { sessionId }, init });
  if (!response.ok) {
    const error = await readHttpError(response, 'Mount agent.getSnapshotDataAction, or set getSnapshotUrl.');
    // Genkit's own "not found" has no cause; a router's has the response.
    if (error.status === 'NOT_FOUND' && !error.cause) return {};
    throw error;
  }
  const body = await response.text();
  const reply = parseJson(body);
  if (!isRecord(reply)) throw unexpectedBody(body);
  if (reply.error) throw reportedError(reply);
  return fieldsOf(reply.result);
}
