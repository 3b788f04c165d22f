// What a client can ask of a chat. All of it is the client's word.

import type { Card, TurnStamp } from '../../formats/stamp';
import type { RequestPart, ResponsePart } from '../../genkit/protocol';

/** The commands that run the agent. */
export type TurnCommand = Ask | Redo | AnswerCalls | GoOn;

/** What the client says about the calls that it takes to be open. */
export interface CallAnswers {
  respond: ResponsePart[];
  restart: RequestPart[];
  /** One for each call of the message, in its order. */
  cards: (Card | undefined)[];
}

interface Request {
  /** A request that arrives twice has the same. */
  requestId: string;
  /** How the client retries a turn that failed. By `repeating`, its retry looks just like a request that came twice. */
  retriesBy: 'new-request' | 'repeating';
  /** The last answer on the client's screen, if the server gave it. */
  lastAnswerId: string | undefined;
  /** The snapshot that the client's screen shows, if it says. */
  seenSnapshotId: string | undefined;
  /** The latest revision that the user has seen, if the client keeps track of that. */
  seenRevision: string | undefined;
  answers: CallAnswers;
}

/** `questions` is empty where a client closes calls in a request of its own, ahead of a file. */
interface Questions extends Request, Pick<TurnStamp, 'questions' | 'answerId' | 'greeting'> {
  /** Questions that the client has seen stored. One that is missing now has been deleted. */
  storedIds: string[];
}

/** Adds questions after the latest turn. */
export interface Ask extends Questions {
  kind: 'ask';
}

/** Goes back to where the last of its questions was asked. Where it does not go back, it is an `Ask`. */
export interface Redo extends Questions {
  kind: 'redo';
  /** The last two are for requests that look the same as a retry. */
  goesBack: 'always' | 'if-changed-or-answered' | 'if-answer-is-new';
}

interface AnswerCalls extends Request {
  kind: 'answer-calls';
}

/** Continues an answer that was cut short. */
interface GoOn extends Request {
  kind: 'go-on';
}

export interface SwitchVersion {
  kind: 'switch-version';
  messageId: string;
  index: number;
}
