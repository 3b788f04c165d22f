import { isRefusal, isVague } from '../../../genkit/errors';
import type { Message } from '../../../genkit/protocol';
import type { ModelResponse } from '../../calls/model-hook';
import { isUnknownResource } from './genkit-internals';
import { type Marks, thingsToLeaveOut, withoutThese } from './left-out';
import { isUnsupportedContent } from './providers';

/** How the model's own call went. `answered` is for good, even if the turn fails later. */
export type Verdict = 'answered' | 'refused' | 'vague' | 'failed';

export function verdictOn(error: unknown): Verdict {
  if (isRefusal(error) || isUnsupportedContent(error)) {
    return 'refused';
  }
  return isVague(error) ? 'vague' : 'failed';
}

/**
 * One question to the model. An empty account is refused just as a bad file is, so nothing is left out on a guess:
 * after a refusal it asks again with less, and only what an answered prompt lacked is marked.
 */
export class Round {
  /** What the prompt that is being tried lacks. */
  marks: Marks = new Map();
  /** Unset if the model was not reached, as when the app's middleware threw. */
  verdict: Verdict | undefined;

  async ask(messages: Message[], send: (messages: Message[]) => Promise<ModelResponse>): Promise<ModelResponse> {
    let tries: Marks[] | undefined;
    let firstError: unknown;
    for (;;) {
      try {
        return await send(this.marks.size > 0 ? withoutThese(messages, this.marks) : messages);
      } catch (error) {
        const verdict = this.verdictAfter(error);
        firstError ??= error;
        tries ??= verdict === 'refused' || verdict === 'vague' ? triesAfter(verdict, messages) : [];
        const next = verdict === 'refused' || verdict === 'vague' ? tries.shift() : undefined;
        if (!next) {
          throw verdict === 'answered' ? error : firstError;
        }
        this.marks = next;
        this.verdict = undefined;
      }
    }
  }

  private verdictAfter(error: unknown): Verdict {
    return this.verdict ?? (isUnknownResource(error) ? 'refused' : 'failed');
  }
}

function triesAfter(verdict: 'refused' | 'vague', messages: Message[]): Marks[] {
  const tries = thingsToLeaveOut(messages);
  return verdict === 'vague' && tries.length > 0 ? [new Map(), ...tries] : tries;
}
