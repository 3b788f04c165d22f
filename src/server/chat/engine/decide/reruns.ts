// Going on from a step whose calls did not all get their result.
import { readStamp } from '../../../../formats/stamp';
import { queueCalls } from '../../../../genkit/call-queue';
import { isOpenInterrupt, isRequest, isResponse } from '../../../../genkit/parts';
import type { Message, RequestPart, ResponsePart } from '../../../../genkit/protocol';
import type { Job } from '../../agent/job';
import { isStandInResponse, lastReportIn, withoutCardList, withReport } from '../../stored-answer';

export type Reopened = Pick<Job, 'input' | 'mayHaveRun'> & { messages: Message[] };

/**
 * Takes the last step's results off the history, to run the calls that may be run again. Gives `undefined` if there
 * are none. A tool that had started runs again only if it is idempotent, and only while its key is still good.
 */
export function reopenCalls(
  history: Message[],
  { now, runsUnstarted }: { now: number; runsUnstarted: boolean },
): Reopened | undefined {
  const [calls, results] = [history.at(-2), history.at(-1)];
  if (!calls || results?.role !== 'tool') {
    return undefined;
  }
  const responses = queueCalls(results.content.filter(isResponse), ({ toolResponse }) => toolResponse);
  const respond: ResponsePart[] = [];
  const restart: RequestPart[] = [];
  const mayHaveRun: RequestPart[] = [];
  for (const request of calls.content.filter(isRequest)) {
    const response = responses.take(request.toolRequest);
    const { resumed, rerunsUntil = 0 } = readStamp(request);
    const hasStarted = readStamp(response ?? {}).card?.outcome === 'unknown';
    const runsAgain = response && isStandInResponse(response) && (hasStarted ? now < rerunsUntil : runsUnstarted);
    if (runsAgain) {
      // With any other `resumed` than it had, a tool would skip its approval.
      restart.push({ toolRequest: request.toolRequest, ...(resumed !== undefined && { metadata: { resumed } }) });
      mayHaveRun.push(...(hasStarted ? [request] : []));
    } else if (response) {
      respond.push(withoutCardList(response));
    }
  }
  const messages = withReport(history.slice(0, -1), lastReportIn(history));
  return restart.length > 0 ? { messages, input: { resume: { respond, restart } }, mayHaveRun } : undefined;
}

/** How a dead turn's draft goes on. Its own output begins at `start`. Gives `undefined` if it had come to its end. */
export function afterTakeover(draft: Message[], start: number, now: number): Reopened | undefined {
  const index = draft.findLastIndex(({ role }) => role !== 'tool');
  const last = draft[index];
  if (last?.content.some(isOpenInterrupt)) {
    return undefined;
  }
  const isCutOff = last?.role === 'model' && index >= start && (index === draft.length - 1 || readStamp(last).isCutOff);
  if (isCutOff) {
    return { messages: withReport(draft.slice(0, index), lastReportIn(draft)), input: {} };
  }
  return reopenCalls(draft, { now, runsUnstarted: true }) ?? { messages: draft, input: {} };
}
