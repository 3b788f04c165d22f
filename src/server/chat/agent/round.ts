import { isRefusal, isVague } from '../../../genkit/errors';
import type { Message } from '../../../genkit/protocol';
import type { ModelResponse } from '../../calls/model-hook';
import { isUnknownResource } from './genkit-internals';
import { type Marks, thingsToLeaveOut, withoutThese } from './left-out';
import { isUnsupportedContent } from './providers';

/** Why a model's own call gave no answer. After `failed`, asking again with less would prove nothing. */
export type Verdict = 'refused' | 'vague' | 'failed';

export function verdictOn(error: unknown): Verdict {
  if (isRefusal(error) || isUnsupportedContent(error)) {
    return 'refused';
  }
  return isVague(error) ? 'vague' : 'failed';
}

/** A prompt, and how to make its difference from the full one last. */
export interface Attempt {
  messages: Message[];
  keep?(): void;
}

/** Gives a prompt with a summary in place of its older turns, if that is due and can be made. */
export type Shorten = (messages: Message[], why: 'if-too-long' | 'refused') => Promise<Attempt | undefined>;

/**
 * One question to the model. An empty account is refused just as a bad file is, so nothing is left out on a guess:
 * after a refusal it asks again with less, and only what an answered prompt lacked is marked.
 */
export class Round {
  private attempt: Attempt | undefined;
  /** Unset if the model was not reached, as when the app's middleware threw. */
  private verdict: Verdict | undefined;
  private isAccepted = false;

  constructor(private readonly mark: (marks: Marks) => void) {}

  /** The model has taken the prompt. That holds even if the turn is stopped or fails later. */
  noteAccepted(): void {
    if (!this.isAccepted) {
      this.isAccepted = true;
      this.attempt?.keep?.();
    }
  }

  noteRejected(verdict: Verdict): void {
    this.verdict = verdict;
  }

  async ask(
    messages: Message[],
    send: (messages: Message[]) => Promise<ModelResponse>,
    shorten: Shorten | undefined,
  ): Promise<ModelResponse> {
    let firstError: unknown;
    for await (const attempt of this.attempts(messages, shorten)) {
      this.attempt = attempt;
      this.verdict = undefined;
      try {
        return await send(attempt.messages);
      } catch (error) {
        if (this.isAccepted) {
          throw error;
        }
        firstError ??= error;
        this.verdict ??= isUnknownResource(error) ? 'refused' : 'failed';
        if (this.verdict === 'failed') {
          break;
        }
      }
    }
    throw firstError;
  }

  /** Each is asked for once the one before has been refused. */
  private async *attempts(full: Message[], shorten: Shorten | undefined): AsyncGenerator<Attempt> {
    const due = await shorten?.(full, 'if-too-long');
    due?.keep?.();
    const messages = due?.messages ?? full;
    yield { messages };

    const suspects = thingsToLeaveOut(messages);
    if (this.verdict === 'vague' && (suspects.length > 0 || shorten)) {
      yield { messages };
    }
    const shorter = await shorten?.(messages, 'refused');
    if (shorter) {
      yield shorter;
    }
    for (const marks of suspects) {
      yield this.without(marks, { messages });
    }
    const allSuspects = shorter && thingsToLeaveOut(shorter.messages).at(-1);
    if (shorter && allSuspects) {
      yield this.without(allSuspects, shorter);
    }
  }

  private without(marks: Marks, attempt: Attempt): Attempt {
    const keep = () => {
      attempt.keep?.();
      this.mark(marks);
    };
    return { messages: withoutThese(attempt.messages, marks), keep };
  }
}
