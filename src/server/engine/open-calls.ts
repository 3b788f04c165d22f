// Closing the calls that the stored chat waits on, and opening those again that never got their result.

import { type Card, readStamp, withStamp } from '../../formats/stamp';
import { queueCalls } from '../../genkit/call-queue';
import { isOpenInterrupt, isRequest, isResponse } from '../../genkit/parts';
import type { Message, Part, RequestPart, ResponsePart, Resume } from '../../genkit/protocol';
import { DENIED, SKIPPED } from '../../history/call-answers';
import { fieldsOf, isEqualJson } from '../../util/json';
import type { Job } from '../agent/job';
import { badRequest } from '../errors';
import type { CallDecision } from '../options';
import { isStandInResponse, lastReportIn, withCardList, withoutCardList, withReport } from '../stored-answer';
import type { CallAnswers } from './command';

interface ClosedCalls {
  /** The model's message, with its interrupts marked as resolved. */
  message: Message;
  responses: ResponsePart[];
  restarts: RequestPart[];
}

/** The last message, if the agent waits for answers to its calls. */
export function findWaitingMessage(history: Message[]): Message | undefined {
  const last = history.at(-1);
  return last?.role === 'model' && last.content.some(isOpenInterrupt) ? last : undefined;
}

/** Gives `undefined` if an answer is to a call that is not open. `shown` is the message after `clientTransform`. */
export function answerCalls(
  message: Message,
  answers: CallAnswers,
  shown: Message | undefined,
): ClosedCalls | undefined {
  const requests = message.content.filter(isRequest);
  const given = [
    ...answers.respond.map(({ toolResponse }) => toolResponse),
    ...answers.restart.map(({ toolRequest }) => toolRequest),
  ];
  const known = queueCalls(requests, ({ toolRequest }) => toolRequest);
  if (!given.every((call) => known.find(call))) {
    return undefined;
  }

  const responses = queueCalls(answers.respond, ({ toolResponse }) => toolResponse);
  const restarts = queueCalls(answers.restart, ({ toolRequest }) => toolRequest);
  const shownRequests = queueCalls(shown?.content.filter(isRequest) ?? [], ({ toolRequest }) => toolRequest);
  const closed: ClosedCalls = { message: resolved(message), responses: [], restarts: [] };
  for (const [index, request] of requests.entries()) {
    const response = isOpenInterrupt(request) ? responses.take(request.toolRequest) : undefined;
    if (!isOpenInterrupt(request)) {
      closed.responses.push(toPendingResponse(request));
    } else if (response) {
      const card = answers.cards[index];
      closed.responses.push(
        responseTo(request, response.toolResponse.output, card?.state.startsWith('output-') ? card : undefined),
      );
    } else {
      closed.restarts.push(
        toRestart(request, {
          given: restarts.take(request.toolRequest),
          shown: shownRequests.take(request.toolRequest),
        }),
      );
    }
  }
  return closed;
}

/** What these responses and restarts say to each open call. A call that has neither is skipped. */
export function decisionsOn(message: Message, { respond = [], restart = [] }: Resume): CallDecision[] {
  const responses = queueCalls(respond, ({ toolResponse }) => toolResponse);
  const restarts = queueCalls(restart, ({ toolRequest }) => toolRequest);
  function kindOf({ toolRequest }: RequestPart): CallDecision['kind'] {
    const response = responses.take(toolRequest);
    if (!response) {
      return restarts.take(toolRequest) ? 'approve' : 'skip';
    }
    const { output } = response.toolResponse;
    if (isEqualJson(output, SKIPPED)) {
      return 'skip';
    }
    return fieldsOf(output).denied === true && fieldsOf(output).message === DENIED.message ? 'deny' : 'output';
  }
  const open = message.content.filter(isRequest).filter(isOpenInterrupt);
  return open.map((call) => ({ toolName: call.toolRequest.name, input: call.toolRequest.input, kind: kindOf(call) }));
}

/** Whether the answers only repeat results that the messages hold. */
export function areStoredIn(messages: Message[], { respond, restart }: CallAnswers): boolean {
  const stored = queueCalls(
    messages.flatMap(({ content }) => content.filter(isResponse)),
    ({ toolResponse }) => toolResponse,
  );
  const isStored = ({ toolResponse }: ResponsePart) => {
    const response = stored.take(toolResponse);
    return response !== undefined && isEqualJson(response.toolResponse.output, toolResponse.output);
  };
  return restart.length === 0 && respond.every(isStored);
}

/** The two messages that close every call for a user who has typed past them. A call without an answer is skipped. */
export function skipCalls(message: Message, answers: CallAnswers | undefined): Message[] {
  const responses = queueCalls(answers?.respond ?? [], ({ toolResponse }) => toolResponse);
  const content = message.content.filter(isRequest).map((request, index) => {
    if (!isOpenInterrupt(request)) {
      return toPendingResponse(request);
    }
    const response = responses.take(request.toolRequest);
    // The card stays on the screen as it was.
    const card = response && answers?.cards[index];
    const closing = responseTo(request, response ? response.toolResponse.output : SKIPPED, card);
    return card ? closing : withStamp(closing, { card: { state: 'input-available' } });
  });
  return [
    resolved(message),
    withStamp<Message>({ role: 'tool', content: withCardList(message, content) }, { isTypedPast: true }),
  ];
}

/** The tool always gets the stored input. A client can only repeat that as it was shown. */
function toRestart(
  { toolRequest }: RequestPart,
  { given, shown }: { given?: RequestPart; shown?: RequestPart },
): RequestPart {
  if (!given) {
    throw badRequest(`The call to ${toolRequest.name} has no answer.`);
  }
  const inputs = [toolRequest.input, (shown?.toolRequest ?? toolRequest).input];
  if (!inputs.some((input) => isEqualJson(given.toolRequest.input ?? {}, input ?? {}))) {
    throw badRequest(`A restart of ${toolRequest.name} must have the input that the model gave.`);
  }
  return { toolRequest, metadata: { resumed: given.metadata?.resumed ?? true } };
}

function responseTo(
  { toolRequest: { name, ref } }: RequestPart,
  output: unknown,
  card: Card | undefined,
): ResponsePart {
  const response: ResponsePart = { toolResponse: { name, ref, output } };
  return card ? withStamp(response, { card }) : response;
}

/** A call that ran beside the interrupts keeps the server's result, whatever the client says. */
function toPendingResponse(request: RequestPart): ResponsePart {
  const { name, ref } = request.toolRequest;
  const { toolResponse, metadata } = readStamp(request).response ?? {};
  return {
    toolResponse: { ...toolResponse, name, ref, output: request.metadata?.pendingOutput },
    metadata: { ...metadata, source: 'pending' },
  };
}

function resolved(message: Message): Message {
  const content = message.content.map((part): Part => {
    const { interrupt, ...metadata } = part.metadata ?? {};
    return interrupt ? { ...part, metadata: { ...metadata, resolvedInterrupt: interrupt } } : part;
  });
  return { ...message, content };
}

type Reopened = Pick<Job, 'input' | 'mayHaveRun'> & { messages: Message[] };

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
