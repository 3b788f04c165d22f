import type { Message } from '../../genkit/protocol';
import { isRefusal, isVague } from '../../genkit/quirks';
import { isString } from '../../util/json';
import { explainedError } from '../errors';
import { namedFilesIn } from '../files';
import type { ModelResponse } from '../genkit-route/complete-tool-calls';
import { readFilename } from '../model-files';
import {
  asksAboutFiles,
  findUnproven,
  isOnFile,
  isOnResult,
  type Marks,
  thingsToLeaveOut,
  withoutThese,
} from './marks';
import { isUnknownResource } from './quirks/genkit';
import { isUnsupportedContent, saysTooLong, speaksOfFile } from './quirks/responses';
import type { AgentRun, Shortening } from './run';

/**
 * Why a call gave no answer. `vague` may be the prompt's fault or an outage. After `failed`, less would prove nothing.
 * After `fallback-refused` the first model is down, and may well take the prompt later.
 */
export type Rejection = 'too-long' | 'refused' | 'fallback-refused' | 'vague' | 'failed';
export type Reception = Rejection | 'taken';

/** If more of an import's messages are refused than this, it is more likely that the window has no room for any. */
const MOST_REFUSED = 8;

type Reply = ModelResponse | Rejection;

function isRejection(reply: object | Rejection): reply is Rejection {
  return isString(reply);
}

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

/** The models that one pass through middleware asks. While the first is down, a fallback's word proves nothing against a prompt. */
export class AskedModels {
  private first: { name: string; reception: Reception } | undefined;

  /** Gives what this model's reception counts as. */
  weigh<Given extends Reception>(name: string, reception: Given): Given | Rejection {
    if (!this.first || this.first.name === name) {
      this.first = { name, reception };
    }
    const first = this.first.reception;
    if (first === 'failed' && reception === 'refused') {
      return 'fallback-refused';
    }
    // A summary takes nothing from the chat.
    return (first === 'failed' || first === 'vague') && reception !== 'too-long' ? first : reception;
  }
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
  halve(attempt: Attempt, why: { isNeeded: boolean }): Promise<Attempt | undefined>;
}

/**
 * One question to the model. An empty account is refused just as a bad file is, so nothing is left out on a guess:
 * after a refusal it asks again with less, and only what an answered prompt lacked is marked.
 */
export class Round {
  private attempt: Attempt | undefined;
  /** Of the call that is under way. It is unset until a model has been reached. */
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
    const first = await this.send({ messages });
    const reply = isRejection(first) ? await this.askWithLess({ messages }, first) : first;
    return isRejection(reply) ? Promise.reject(this.explainFailure()) : reply;
  }

  /** What the user is told if nothing helps: the first error, unless a summary has got past that. */
  private get error(): unknown {
    return this.errors.find((error) => !saysTooLong(error)) ?? this.errors[0];
  }

  /** Nothing is left out for its length while a summary can make room. */
  private needsSummary(reply: unknown): boolean {
    return reply === 'too-long' && this.canSummarise;
  }

  private async askWithLess(full: Attempt, cause: Rejection): Promise<Reply> {
    let [shortest, reply]: [Attempt, Reply] = [full, cause];
    // A provider may have words of its own for a full window, so an agent that compacts tries one summary anyway.
    const isRefused = cause === 'refused' || cause === 'fallback-refused';
    const mayBeTooLong = isRefused && this.run.compaction !== undefined && !this.errors.some(speaksOfFile);
    while (this.needsSummary(reply) || (mayBeTooLong && shortest === full)) {
      const shorter: Attempt | undefined = await this.halve(shortest, { isNeeded: reply === 'too-long' });
      if (!shorter) {
        break;
      }
      [shortest, reply] = [shorter, await this.send(shorter)];
    }
    if (!isRejection(reply)) {
      return reply;
    }

    const remaining = reply;
    // A summary that has made no difference is kept only if nothing else helps.
    if (shortest !== full && remaining === cause) {
      reply = await this.askWithoutSuspects(full, remaining);
    }
    if (isRejection(reply)) {
      reply = await this.askWithoutSuspects(shortest, remaining);
    }
    // A provider names one fault at a time.
    return this.needsSummary(reply) ? this.askWithLess(shortest, 'too-long') : reply;
  }

  /** If a summary is needed, the summariser's outage fails the turn, so that it takes nothing from the chat. */
  private async halve(attempt: Attempt, { isNeeded }: { isNeeded: boolean }): Promise<Attempt | undefined> {
    if (!isNeeded) {
      return this.means.halve(attempt, { isNeeded }).catch(this.run.reportUnlessStopped);
    }
    const shorter = await this.means.halve(attempt, { isNeeded });
    this.canSummarise = shorter !== undefined;
    return shorter;
  }

  private async askWithoutSuspects(full: Attempt, cause: Rejection): Promise<Reply> {
    let reply: Reply = cause;
    let mayBeOutage = false;
    const tries = thingsToLeaveOut(full.messages);
    for (const suspects of tries) {
      if (!isRejection(reply) || reply === 'fallback-refused' || this.needsSummary(reply)) {
        break;
      }
      mayBeOutage ||= reply === 'vague';
      reply = await (mayBeOutage ? this.askAfterProbe(full, suspects) : this.askAfterRefusal(full, suspects, reply));
    }
    const unproven = reply === 'refused' || reply === 'vague' ? findUnproven(full.messages) : [];
    return unproven.length > 0 ? this.askWithoutUnproven(full, tries.at(-1) ?? [], unproven) : reply;
  }

  /** A long import may be refused for its size, so only what is refused without the rest of it becomes a suspect. */
  private async askWithoutUnproven(full: Attempt, suspects: Marks, unproven: Marks): Promise<Reply> {
    const all = [...suspects, ...unproven];
    const reception = await this.probe(full, all);
    const refused = reception === 'taken' ? await this.findRefusedAlone(full, all, unproven, MOST_REFUSED) : reception;
    return isRejection(refused) ? refused : this.askAfterProbe(full, [...suspects, ...refused]);
  }

  /** Puts `group` back into a prompt that is taken without `all`. Gives a rejection once size or an outage is the likely cause. */
  private async findRefusedAlone(full: Attempt, all: Marks, group: Marks, most: number): Promise<Marks | Rejection> {
    const reception = await this.probe(full, except(all, group));
    if (reception === 'taken') {
      return [];
    }
    if (group.length === 1) {
      return most > 0 && (await this.probe(full, all)) === 'taken' ? group : reception;
    }
    const found: Marks = [];
    for (const half of [group.slice(0, group.length >> 1), group.slice(group.length >> 1)]) {
      const refused = await this.findRefusedAlone(full, all, half, most - found.length);
      if (isRejection(refused)) {
        return refused;
      }
      found.push(...refused);
    }
    return found.length > 0 ? found : reception;
  }

  private async askAfterProbe(full: Attempt, suspects: Marks): Promise<Reply> {
    const reception = await this.probe(full, suspects);
    if (reception !== 'taken') {
      return reception;
    }
    // The probe may only have shown that an outage is over.
    const reply = await this.send(full);
    return isRejection(reply) && !this.needsSummary(reply) ? this.askWithoutGuilty(full, suspects) : reply;
  }

  private async askAfterRefusal(full: Attempt, suspects: Marks, cause: Rejection): Promise<Reply> {
    if (suspects.length < 2) {
      return this.send(without(suspects, full));
    }
    // Asking about each suspect would be in vain if the cause is another, such as the question's own file.
    const isCauseAmongThem =
      suspects.some(isOnFile) && this.errors.some(speaksOfFile) && !asksAboutFiles(full.messages);
    const reception = isCauseAmongThem ? 'taken' : await this.probe(full, suspects);
    if (reception !== 'taken') {
      return reception;
    }
    const isAboutSize = cause === 'too-long' && suspects.every(isOnResult);
    return isAboutSize ? this.askWithoutLargest(full, suspects) : this.askWithoutGuilty(full, suspects);
  }

  /** Results come largest first, so it is enough to find how many have to go. */
  private async askWithoutLargest(full: Attempt, results: Marks): Promise<Reply> {
    let [tooFew, enough] = [0, results.length];
    while (enough - tooFew > 1) {
      const count = (tooFew + enough) >> 1;
      const reception = await this.probe(full, results.slice(0, count));
      if (reception !== 'taken' && reception !== 'too-long') {
        return reception;
      }
      [tooFew, enough] = reception === 'taken' ? [tooFew, count] : [count, enough];
    }
    return this.send(without(results.slice(0, enough), full));
  }

  private async askWithoutGuilty(full: Attempt, suspects: Marks): Promise<Reply> {
    const marks = await this.clearInnocent(full, suspects, suspects);
    return isRejection(marks) ? marks : this.send(without(marks, full));
  }

  /**
   * Gives the marks without those in `group` that the model does not need, asking about half of them at a time.
   * Gives a rejection if an outage or a full window leaves that in doubt.
   */
  private async clearInnocent(full: Attempt, marks: Marks, group: Marks): Promise<Marks | Rejection> {
    const fewer = except(marks, group);
    const reception = fewer.length > 0 ? await this.probe(full, fewer) : 'refused';
    if (reception === 'taken') {
      return fewer;
    }
    if (this.needsSummary(reception)) {
      return reception;
    }
    if (group.length > 1) {
      const middle = group.length >> 1;
      const afterLater = await this.clearInnocent(full, marks, group.slice(middle));
      return isRejection(afterLater) ? afterLater : this.clearInnocent(full, afterLater, group.slice(0, middle));
    }
    if (reception !== 'vague') {
      return marks;
    }
    // A vague error counts once it has come again after a success.
    const control = await this.probe(full, marks);
    if (control !== 'taken') {
      return control;
    }
    return (await this.probe(full, fewer)) === 'taken' ? fewer : marks;
  }

  private async send(attempt: Attempt): Promise<Reply> {
    this.begin(attempt);
    try {
      return await this.means.send(attempt.messages);
    } catch (error) {
      const reception = this.reception ?? classifyWithoutModel(error);
      this.errors.push(error);
      return reception === 'taken' ? Promise.reject(error) : this.unlessFinal(reception);
    }
  }

  private begin(attempt: Attempt): void {
    this.attempt = attempt;
    this.reception = undefined;
  }

  private async probe({ messages }: Attempt, marks: Marks): Promise<Reception> {
    const reception = await this.means.probe(withoutThese(messages, marks));
    return reception === 'taken'
      ? reception
      : this.unlessFinal(reception === 'fallback-refused' ? 'failed' : reception);
  }

  /** Throws if there is nothing more to learn. */
  private unlessFinal(rejection: Rejection): Rejection {
    this.run.signal.throwIfAborted();
    if (rejection === 'failed') {
      throw this.error;
    }
    return rejection;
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

function except(marks: Marks, group: Marks): Marks {
  const inGroup = new Set(group);
  return marks.filter((mark) => !inGroup.has(mark));
}

function without(marks: Marks, attempt: Attempt): Attempt {
  return { ...attempt, messages: withoutThese(attempt.messages, marks), marks };
}
