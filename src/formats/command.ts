// What a client can ask of a chat. The hook, plain `useChat` and `chats.send` each make one, and the engine carries it out.

import type { UIMessage } from 'ai';
import type { CallIdentity } from '../genkit/call-queue';
import { randomId } from '../util/random-id';

/** An answer that runs the tool. */
type Rerun = { kind: 'approve'; reason?: string | undefined } | { kind: 'restart'; resumed: unknown };

/** An answer that closes the call, and that the model gets in place of the tool's result. */
export type Verdict =
  | { kind: 'deny'; reason?: string | undefined }
  | { kind: 'output'; output?: unknown }
  /** `mayHaveRun` is for a restart on Genkit's own route whose result never came. */
  | { kind: 'error'; errorText: string; mayHaveRun?: boolean }
  | { kind: 'skip' };

export type CallAnswer = Rerun | Verdict;

/** An answer, with the call that it is for. A rerun's `input` is what the user saw, and has to be the stored one. */
export type NamedAnswer = CallAnswer & CallIdentity & { input?: unknown };

/** What the sender knew of the chat. */
export interface Seen {
  /** The last answer on the screen, if the server gave it, and the snapshot that it ended with. */
  answerId?: string | undefined;
  snapshotId?: string | undefined;
  /** Where there is no such answer: the questions that the sender has seen stored. One that is missing now was deleted. */
  questionIds?: string[] | undefined;
  /** From the hook: the latest revision whose turn the user has seen, and the page's own requests since. */
  revision?: string | undefined;
  ownRequests?: string[] | undefined;
}

export interface CommandIds {
  /** A request that arrives twice has the same. */
  requestId: string;
  /** The answer that the turn begins or continues. */
  answerId: string;
}

interface Common extends CommandIds {
  seen: Seen;
  /** The server has made the ids up, so no earlier request can have them. */
  isOneOff?: boolean;
  /** `chats.send` has made it, so it may give any tool's result. */
  isFromServer?: boolean;
  /** From the hook: the tag of the user whose outbox it is from. */
  user?: string | undefined;
}

interface Asking extends Common {
  /** All but the last may have arrived before. */
  questions: UIMessage[];
  /** What the app showed before the first question. */
  greeting?: UIMessage[] | undefined;
  /** For the calls that the user has typed past. A call that has none is skipped. */
  answers: NamedAnswer[];
}

/** Adds questions after the latest turn. */
export interface Ask extends Asking {
  kind: 'ask';
  /** It is refused if the chat waits on calls. */
  leavesCallsOpen?: boolean;
  /** While it waits, each turn ahead of it ends after its current step. */
  steers?: boolean | undefined;
}

/** Goes back to where the last of its questions was asked. If the chat has no such question, it is an `Ask`. */
export interface Redo extends Asking {
  kind: 'redo';
  /** Plain `useChat` sends an edit just as it sends a retry. This one is a retry if it changes nothing that was answered. */
  mayBeRetry?: boolean | undefined;
  /** False for a regenerate. */
  isEdit?: boolean | undefined;
}

/** Answers all the calls that the chat waits on. */
export interface Answer extends Common {
  kind: 'answer';
  answers: NamedAnswer[];
}

/** Goes on from an answer that was cut short. */
interface Continue extends Common {
  kind: 'continue';
}

export type Command = Ask | Redo | Answer | Continue;

export function isRerun(answer: CallAnswer | undefined): answer is Rerun {
  return answer?.kind === 'approve' || answer?.kind === 'restart';
}

/** What the tool gets as `resumed`. Genkit's `toolApproval` middleware looks for this field. */
export function toResumed(answer: Rerun): unknown {
  return answer.kind === 'approve' ? { toolApproved: true } : answer.resumed;
}

export function newCommandIds(): CommandIds {
  return { requestId: randomId(), answerId: randomId() };
}
