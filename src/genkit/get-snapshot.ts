import { read } from '../util/schema';
import { GenkitChatError, httpError } from './errors';
import { type Post, readHeartbeat, readUser, routeUnder } from './post';
import { type Snapshot, SnapshotSchema } from './protocol';
import { readErrorText, readResult } from './read-body';
import { assertShallow } from './wire-json';

const HINT = 'Mount agent.getSnapshotDataAction, or set getSnapshotUrl.';

export interface SnapshotOptions {
  /**
   * The route that serves `agent.getSnapshotDataAction`, which `loadChat` reads. The chat server has it built in.
   * @default `<url>/getSnapshot`, with the query of `url`
   */
  getSnapshotUrl?: string;
}

/** Fetches a session's latest snapshot, or a named one. It is empty if there is none. */
export async function getSnapshot(
  { url, getSnapshotUrl = routeUnder(url, 'getSnapshot') }: SnapshotOptions & { url: string },
  post: Post,
  lookup: { sessionId: string } | { snapshotId: string },
  genkitChat?: object,
): Promise<{ snapshot: Snapshot; isChatServer: boolean; user: string | undefined }> {
  const response = await post(getSnapshotUrl, { data: lookup, genkitChat });
  const isChatServer = readHeartbeat(response) !== undefined;
  const user = readUser(response);
  if (response.status !== 404) {
    return { snapshot: readSnapshot(await readResult(response, HINT)), isChatServer, user };
  }

  const body = await readErrorText(response);
  const error = httpError(response, body, HINT);
  // JS names the status, Python sends no body, and Go a sentence. Any other 404 is a router's.
  const isNewChat = error.cause === undefined || body === '' || body.includes('no snapshot found');
  if (!isNewChat || error.reason) {
    throw error;
  }
  return { snapshot: {}, isChatServer, user };
}

/** On Genkit's own route, the agent goes on from the last turn that did not fail. */
export async function lastCompleted(
  config: SnapshotOptions & { url: string },
  post: Post,
  latest: Snapshot,
): Promise<Snapshot> {
  const visited = new Set<string>();
  let snapshot = latest;
  while ((snapshot.status ?? 'completed') !== 'completed') {
    const snapshotId = snapshot.parentId;
    if (!snapshotId || visited.has(snapshotId)) {
      return {};
    }
    visited.add(snapshotId);
    ({ snapshot } = await getSnapshot(config, post, { snapshotId }));
  }
  return snapshot;
}

export function readSnapshot(value: unknown): Snapshot {
  assertShallow(value);
  const snapshot = read(SnapshotSchema, value ?? {});
  if (!snapshot) {
    throw new GenkitChatError('DATA_LOSS', "The snapshot does not have the shape of Genkit's.");
  }
  return snapshot;
}
