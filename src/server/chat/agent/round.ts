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

  async ask(messages: Message[], send: (messages: Message[]) => Promise<ModelResponse>): Promise<ModelResponse> {
    let firstError: unknown;
    for await (const attempt of this.attempts(messages)) {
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
  private async *attempts(messages: Message[]): AsyncGenerator<Attempt> {
    yield { messages };
    const suspects = thingsToLeaveOut(messages);
    if (this.verdict === 'vague' && suspects.length > 0) {
      yield { messages };
    }
    for (const marks of suspects) {
      yield { messages: withoutThese(messages, marks), keep: () => this.mark(marks) };
    }
  }
}
