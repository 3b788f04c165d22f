import { isRecord } from '../util/json';
import { httpError, reportedError, unexpectedBody } from './errors';
import { readErrorText, throwConnectionLost } from './read-body';
import { parseWireJson } from './wire-json';

/** The `result` in the answer of a route that does not stream. */
export async function readResult(response: Response, hintIfMissing: string): Promise<unknown> {
  if (!response.ok) {
    throw httpError(response, await readErrorText(response), hintIfMissing);
  }
  const body = await response.text().catch(throwConnectionLost);
  const reply = parseWireJson(body);
  if (!isRecord(reply)) {
    throw unexpectedBody(body);
  }
  if (reply.error) {
    throw reportedError(reply);
  }
  return reply.result;
}
