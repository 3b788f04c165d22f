// What a request of the SDK's chat does to the state, from its start to its end.
import type { UIMessage } from 'ai';
import type { TurnEvent } from '../../client/turn-observer';
import type { Entry, Unsent } from '../../formats/outbox';
import { readRefusalMark } from '../../formats/refusal';
import { toChatError } from '../../genkit/errors';
import { findNextTurn } from '../../history/next-turn';
import { isQuestion } from '../../history/ui-messages';
import { fieldsOf, isEqualJson } from '../../util/json';
import { swapMarkOf } from './file-swaps';
import { basisOf } from './loads';
import { isUnsent, mapUnsent, unsentIn, without } from './outbox';
import { withUnsent } from './screen';
import { doubted, NO_TURN, type Request, type State, withProblem } from './state';

/** With these a server says no to a message, where other errors say that it could not take it just now. */
const REFUSALS = ['INVALID_ARGUMENT', 'FAILED_PRECONDITION', 'OUT_OF_RANGE', 'PERMISSION_DENIED', 'RESOURCE_EXHAUSTED'];

export interface RequestStart {
  /** The screen as the SDK sends it. Unset for a join. */
  messages: UIMessage[] | undefined;
  isRegenerate: boolean;
  body: object | undefined;
}

export function afterRequestStart(state: State, { messages, isRegenerate, body }: RequestStart, now: number): State {
  const { turn } = state;
  const preparing = turn.kind === 'preparing' ? turn : undefined;
  const request: Request = {
    kind: 'request',
    call: preparing?.call,
    isJoin: !messages,
    requestId: undefined,
    link: 'opening',
    stop: 'isStopped' in turn && turn.isStopped ? 'wanted' : undefined,
    // A replay lacks some details of the cards.
    screen: 'lagging',
    hasOutput: false,
    hasChangedAgentState: false,
  };
  if (!messages) {
    return { ...state, turn: request };
  }

  const isRedo = isRegenerate || preparing?.purpose === 'edit';
  const earlier = new Map(unsentIn(state.outbox).map((entry) => [entry.id, entry]));
  const entryOf = (kind: Unsent['kind'], message: UIMessage): Unsent => {
    const { at = now, basis = basisOf(state.seen, state.known.messages) } = earlier.get(message.id) ?? {};
    return {
      kind,
      id: message.id,
      at,
      message,
      body: body && fieldsOf(body),
      status: 'sending',
      ...(kind === 'redo' && { basis, ...swapMarkOf(message, state, state.beforeCall ?? []) }),
    };
  };
  const carried = carriedIn(messages, state, isRedo).map(([kind, message]) => entryOf(kind, message));
  const onScreen = new Set(messages.map(({ id }) => id));
  const isReplaced = (entry: Entry) =>
    carried.some(({ id }) => id === entry.id) ||
    (isUnsent(entry) && (entry.kind === 'answers' || !onScreen.has(entry.id)));
  const others = mapUnsent(without(state.outbox, isReplaced), (entry) => ({ ...entry, error: undefined }));
  return {
    ...state,
    // The user has moved on, so a load that fails from now on is no error.
    history: 'shown',
    sync: state.sync.kind === 'current' ? state.sync : { kind: 'unsure' },
    // A redo rewinds the agent's state too.
    turn: { ...request, screen: isRedo ? 'lagging' : screenBefore(messages, state) },
    isRetryDue: false,
    draft: undefined,
    outbox: [...others, ...carried],
    problem: undefined,
  };
}

/** The messages of a request that the server does not have yet. */
function carriedIn(messages: UIMessage[], { known, outbox }: State, isRedo: boolean): [Unsent['kind'], UIMessage][] {
  const next = findNextTurn(messages);
  if (next?.kind !== 'ask') {
    return next?.kind === 'answer-calls' ? [['answers', next.answer]] : [];
  }
  const last = messages.findLast(isQuestion);
  const kinds = new Map(unsentIn(outbox).map(({ id, kind }) => [id, kind]));
  return next.questions.flatMap((question): [Unsent['kind'], UIMessage][] => {
    const kind = kinds.get(question.id);
    if (question !== last) {
      return kind && !readRefusalMark(question) ? [[kind, question]] : [];
    }
    const isStored = known.messages.some(({ id }) => id === question.id);
    if (isRedo) {
      // A question that is being edited may have arrived unnoticed, and its id must not then pass for the edit's.
      const unsent = unsentIn(outbox, 'sending', 'missed', 'failed').find(({ id }) => id === question.id);
      const isEdited = unsent && !isEqualJson(unsent.message.parts, question.parts);
      return [[isEdited ? 'redo' : (kind ?? 'redo'), question]];
    }
    return kind || !isStored ? [[kind ?? 'ask', question]] : [];
  });
}

function screenBefore(messages: UIMessage[], { known, seen, outbox }: State): Request['screen'] {
  const shown = withoutUnsentQuestions(messages, outbox);
  const last = known.messages.length - 1;
  const isSame = known.messages.every((message, index) =>
    index === last ? message.id === shown[index]?.id : isEqualJson(message, shown[index]),
  );
  if (!isSame && !shown.some(({ id }) => id === known.messages[last]?.id)) {
    // The answer would follow messages that the user no longer sees.
    return 'lagging';
  }
  return isSame && known.revision === (seen || known.revision) ? 'exact' : 'altered-by-app';
}

function withoutUnsentQuestions(messages: UIMessage[], outbox: Entry[]): UIMessage[] {
  const unsent = new Set(outbox.flatMap(({ kind, id }) => (kind === 'ask' ? id : [])));
  return messages.filter(({ id }) => !unsent.has(id));
}

export function afterTurnEvent(state: State, request: Request, event: TurnEvent, now: number): State {
  const changed = (fields: Partial<Request>, rest?: Partial<State>) => ({
    ...state,
    ...rest,
    turn: { ...request, ...fields },
  });
  const { isJoin } = request;
  switch (event.type) {
    case 'began': {
      const { requestId: id = '' } = event;
      // A retry may have the id of a request that was stopped.
      const others = without(
        state.outbox,
        (entry) => entry.kind === 'turn' || (entry.kind === 'stop' && entry.id === id),
      );
      const noted = mapUnsent(others, (entry) =>
        entry.kind === 'redo' && entry.status === 'sending' ? { ...entry, requestId: id } : entry,
      );
      return changed({ requestId: id }, isJoin ? {} : { outbox: [...noted, { kind: 'turn', id, at: now }] });
    }
    case 'connected': {
      const accept = (entry: Unsent): Unsent | undefined =>
        entry.kind === 'answers' ? undefined : { ...entry, status: 'accepted' };
      const outbox = event.isChatServer
        ? state.outbox
        : mapUnsent(state.outbox, (entry) => (entry.status === 'sending' ? accept(entry) : entry));
      return changed({ link: 'open' }, { outbox, problem: undefined, isRetryDue: false });
    }
    case 'reconnecting':
      return changed({ link: 'reconnecting' });
    case 'stored': {
      if (isJoin) {
        return state;
      }
      const screen = event.isSenderBehind ? 'behind' : request.screen;
      return changed({ screen }, { seen: event.revision, outbox: withoutSent(state.outbox) });
    }
    case 'shown':
      return request.hasOutput ? state : changed({ hasOutput: true });
    case 'lagging':
      return request.screen === 'behind' ? state : changed({ screen: 'lagging' });
    case 'concluded':
      return changed({ result: event });
    case 'failed':
      return changed({ failure: event });
    case 'ended':
      return changed({ link: 'closed' });
  }
}

function withoutSent(outbox: Entry[]): Entry[] {
  return without(outbox, (entry) => isUnsent(entry) && (entry.status === 'sending' || entry.status === 'accepted'));
}

export function afterRequestEnd(before: State, request: Request, screen: UIMessage[]): State {
  const { result, stop, requestId = '' } = request;
  // The user has asked for the end that a lost connection brought.
  const failure = stop && request.failure?.cause === 'connection' ? undefined : request.failure;
  const isChatServer = before.server?.heartbeatMs !== undefined;
  const isOver = (entry: Entry) => (entry.kind === 'turn' || entry.kind === 'stop') && entry.id === requestId;
  const hasEnded = !isChatServer || (result !== undefined && failure?.cause !== 'behind');
  const left = hasEnded ? without(before.outbox, isOver) : before.outbox;
  // A turn that was joined on the chat server may be someone else's, so only the next load tells what has arrived.
  const isDelivered = result?.isAnswered && !(request.isJoin && isChatServer);
  const outbox = afterFailure(isDelivered ? withoutSent(left) : left, failure, screen);
  const state: State = {
    ...before,
    turn: stop ? { kind: 'just-stopped' } : NO_TURN,
    seen: request.screen === 'behind' ? before.seen : (result?.revision ?? before.seen),
    running: hasEnded || failure?.cause === 'turn' ? undefined : { ids: [requestId] },
    draft: undefined,
    outbox,
    drawn: unsentIn(outbox, 'refused').length > 0 ? withUnsent(screen, unsentIn(outbox), screen) : before.drawn,
  };
  const synced = withSyncAfter(state, request, screen, isChatServer);
  return failure ? withProblem(synced, { kind: failure.cause, error: failure.error }) : synced;
}

function withSyncAfter(state: State, request: Request, screen: UIMessage[], isChatServer: boolean): State {
  const { result, failure } = request;
  if (failure?.cause === 'connection' || (request.isJoin && !result && !request.stop)) {
    // A turn that can be loaded but not streamed would otherwise be joined in a loop.
    const isFirst = state.failures === 0 && !failure;
    return {
      ...state,
      sync: isFirst ? { kind: 'unsure' } : { kind: 'waiting', reason: 'failed' },
      failures: state.failures + 1,
    };
  }
  // Genkit's own route forgets the state that a stopped or failed answer streamed.
  const isTakenBack = !isChatServer && !result?.isAnswered && request.hasChangedAgentState;
  const isUnknown = isChatServer ? !result : failure?.cause === 'behind';
  const isRefused = unsentIn(state.outbox, 'refused').some(({ error }) => error);
  const lags = request.screen === 'lagging' || request.screen === 'behind';
  // On that route a turn is stored only with its result.
  const mayBeStored = !isRefused && (isChatServer || result !== undefined || failure?.cause === 'behind');
  if (isTakenBack || (mayBeStored && (isUnknown || lags))) {
    return { ...doubted(state), failures: 0 };
  }
  const known = { ...state.known, messages: withoutUnsentQuestions(screen, state.outbox), revision: result?.revision };
  return { ...state, failures: 0, known: result && request.screen === 'exact' ? known : state.known };
}

function afterFailure(outbox: Entry[], failure: Request['failure'], screen: UIMessage[]): Entry[] {
  if (!failure) {
    return outbox;
  }
  const { status, message } = toChatError(failure.error);
  return mapUnsent(outbox, (entry) => {
    if (entry.status !== 'sending') {
      return entry;
    }
    const failed = { ...entry, error: { status, message } };
    if (!REFUSALS.includes(status)) {
      return failed;
    }
    const afterId = screen[screen.findIndex(({ id }) => id === entry.id) - 1]?.id ?? '';
    return { ...failed, status: 'refused', ...(entry.kind === 'ask' && { afterId }) };
  });
}
