import type { Message } from '../../genkit/protocol';
import { isRefusal, isVague } from '../../genkit/quirks';
import { explainedError } from '../errors';
import { namedFilesIn } from '../files';
import type { ModelResponse } from '../genkit-route/complete-tool-calls';
import { readFilename } from '../model-files';
import { asksAboutFiles, type Marks, thingsToLeaveOut, withoutThese } from './marks';
import { isUnknownResource } from './quirks/genkit';
import { isUnsupportedContent, saysTooLong, speaksOfFile } from './quirks/responses';
import type { AgentRun, Shortening } from './run';

/** Why a call gave no answer. `vague` may be the prompt's fault or an outage. After `failed`, less would prove nothing. */
type Rejection = 'too-long' | 'refused' | 'vague' | 'failed';
export type Reception = Rejection | 'taken';

export function classifyRejection(error: unknown): Rejection {
  const isRefused = isRefusal(error) || isUnsupportedContent(error);
  if (!isRefused && !isVague(error)) {
    return 'failed';
  }
  if (saysTooLong(error)) {
    return 'too-long';
  }
  return isRefused ? 'refused' : 'vague';
}

/** For an error from before the model, such as one of the app's middleware. */
export function classifyWithoutModel(error: unknown): Rejection {
  return isUnknownResource(error) ? 'refused' : 'failed';
}

/** A prompt. Its shortening lasts once the model has taken it. */
export interface Attempt extends Shortening {
  messages: Message[];
}

/** The ways in which a round can ask. */
interface Means {
  send(messages: Message[]): Promise<ModelResponse>;
  probe(messages: Message[]): Promise<Reception>;
  /** Gives a prompt that is about half as long, if a summary can make one. */
  halve(attempt: Attempt): Promise<Attempt | undefined>;
}

/**
 * One question to the model. An empty account is refused just as a bad file is, so nothing is left out on a guess:
 * after a refusal it asks again with less, and only what an answered prompt lacked is marked.
 */
export class Round {
  private attempt: Attempt | undefined;
  /** Of the latest call. It is unset until a model has been reached. */
  private reception: Reception | undefined;
  private readonly errors: unknown[] = [];
  /** False once a summary has been asked for in vain. */
  private canSummarise = true;

  constructor(
    private readonly run: AgentRun,
    private readonly means: Means,
  ) {}

  /** The model has taken the prompt. That holds even if the turn is stopped or fails later. */
  noteTaken(): void {
    const { attempt } = this;
    this.attempt = undefined;
    this.reception = 'taken';
    if (attempt) {
      this.run.keep(attempt);
    }
  }

  noteRejected(rejection: Rejection): void {
    this.reception = this.reception === 'taken' ? 'taken' : rejection;
  }

  async ask(messages: Message[]): Promise<ModelResponse> {
    const response = (await this.send({ messages })) ?? (await this.askWithLess({ messages }));
    return response ?? Promise.reject(this.explainFailure());
  }

  /** What the user is told if nothing helps: the first error, unless a summary has got past that. */
  private get error(): unknown {
    return this.errors.find((error) => !saysTooLong(error)) ?? this.errors[0];
  }

  /** Nothing is left out for its length while a summary can make room. */
  private get needsSummary(): boolean {
    return this.reception === 'too-long' && this.canSummarise;
  }

  /** `full` has just been turned down. */
  private async askWithLess(full: Attempt): Promise<ModelResponse | undefined> {
    const cause = this.reception;
    // A provider may have words of its own for a full window, so an agent that compacts tries that after any refusal.
    const mayBeTooLong = cause === 'refused' && this.run.compaction !== undefined;
    let shortest = full;
    while (this.needsSummary || (mayBeTooLong && shortest === full)) {
      const isNeeded = this.needsSummary;
      const shorter = await this.means.halve(shortest).catch(isNeeded ? undefined : this.run.reportUnlessStopped);
      if (!shorter) {
        this.canSummarise &&= !isNeeded;
        break;
      }
      shortest = shorter;
      const response = await this.send(shorter);
      if (response) {
        return response;
      }
    }

    const remaining = this.reception;
    // A summary that has made no difference is kept only if nothing else helps.
    for (const attempt of remaining === cause ? new Set([full, shortest]) : [shortest]) {
      const response = await this.askWithoutSuspects(attempt, remaining === 'vague');
      if (response) {
        return response;
      }
    }
    // A provider names one fault at a time.
    return this.needsSummary ? this.askWithLess(shortest) : undefined;
  }

  private async askWithoutSuspects(full: Attempt, wasVague: boolean): Promise<ModelResponse | undefined> {
    let mayBeOutage = wasVague;
    for (const suspects of thingsToLeaveOut(full.messages)) {
      if (this.needsSummary) {
        break;
      }
      mayBeOutage ||= this.reception === 'vague';
      const mayHoldInnocent = suspects.length > 1 && (mayBeOutage || this.errors.some(speaksOfFile));
      // Asking about each suspect would be in vain if the question's own file is at fault.
      const needsProbe = mayBeOutage || (mayHoldInnocent && asksAboutFiles(full.messages));
      if (needsProbe && !(await this.isTaken(suspects, full))) {
        continue;
      }
      // The probe may only have shown that an outage is over.
      const unchanged = mayBeOutage ? await this.send(full) : undefined;
      if (unchanged || this.needsSummary) {
        return unchanged;
      }
      const marks = mayHoldInnocent ? await this.clearInnocent(suspects, suspects, full) : suspects;
      const response = marks && (await this.send(without(marks, full)));
      if (response) {
        return response;
      }
    }
    return undefined;
  }

  /**
   * Gives the marks without those in `group` that the model does not need, asking about half of them at a time.
   * Gives `undefined` if an outage or a full window leaves that in doubt.
   */
  private async clearInnocent(group: Marks, marks: Marks, full: Attempt): Promise<Marks | undefined> {
    const fewer = marks.filter((mark) => !group.includes(mark));
    if (fewer.length === 0 && group.length === 1) {
      return marks;
    }
    if (fewer.length > 0 && (await this.isTaken(fewer, full))) {
      return fewer;
    }
    if (this.needsSummary) {
      return undefined;
    }
    if (group.length > 1) {
      const middle = group.length >> 1;
      const afterLater = await this.clearInnocent(group.slice(middle), marks, full);
      return afterLater && this.clearInnocent(group.slice(0, middle), afterLater, full);
    }
    if (this.reception !== 'vague') {
      return marks;
    }
    // A vague error counts once it has come again after a success.
    if (!(await this.isTaken(marks, full))) {
      return undefined;
    }
    return (await this.isTaken(fewer, full)) ? fewer : marks;
  }

  /** Gives `undefined` if the prompt was turned down in a way that may be its own fault. */
  private async send(attempt: Attempt): Promise<ModelResponse | undefined> {
    this.attempt = attempt;
    this.reception = undefined;
    try {
      return await this.means.send(attempt.messages);
    } catch (error) {
      if (this.reception === 'taken') {
        throw error;
      }
      this.errors.push(error);
      this.goOnAfter(this.reception ?? classifyWithoutModel(error));
      return undefined;
    }
  }

  private async isTaken(marks: Marks, { messages }: Attempt): Promise<boolean> {
    const reception = await this.means.probe(withoutThese(messages, marks));
    this.goOnAfter(reception === 'taken' ? this.reception : reception);
    return reception === 'taken';
  }

  /** Throws if there is nothing more to learn. */
  private goOnAfter(reception: Reception | undefined): void {
    this.run.signal.throwIfAborted();
    this.reception = reception;
    if (reception === 'failed') {
      throw this.error;
    }
  }

  private explainFailure(): unknown {
    const cause = this.error;
    if (saysTooLong(cause)) {
      const text = 'The message is too long for the model, and a summary of the chat did not make room for it.';
      return explainedError('INVALID_ARGUMENT', text, cause, 'too-long');
    }
    // Once the model has answered the question in any way, its files are not the cause.
    const question = this.run.draft.settled.at(-1);
    const files = question?.role === 'user' && !this.run.draft.step?.parts.length ? namedFilesIn([question]) : [];
    if (files.length === 0 || !speaksOfFile(cause)) {
      return cause;
    }
    const names = files.map((file) => readFilename(file).slice(0, 100) || file.media.contentType || 'a file');
    return explainedError(
      'INVALID_ARGUMENT',
      `The model cannot take a file of this message: ${names.join(', ')}.`,
      cause,
      'file',
    );
  }
}

function without(marks: Marks, attempt: Attempt): Attempt {
  return { ...attempt, messages: withoutThese(attempt.messages, marks), marks };
}
