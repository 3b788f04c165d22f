import { isOutput } from '../../genkit/parts';
import type { ModelChunk } from '../../genkit/protocol';
import { ignore, unlessAborted, whenAborted } from '../../util/waiting';
import type { CallModel, HookContext, ModelRequest } from '../genkit-route/complete-tool-calls';
import { sideScope, through } from './middleware';
import { toModelRequest } from './prompt';
import { AskedModels, classifyRejection, classifyWithoutModel, type Reception } from './prompt-retries';
import type { AroundModel } from './quirks/genkit';
import { forModel } from './quirks/requests';
import { findFlaw } from './quirks/responses';
import type { AgentRun } from './run';
import { scope } from './scope';

/** Asks whether a model takes a prompt. It ends at the first output, and none of that reaches the answer. */
export class Probe {
  private readonly aborter = new AbortController();
  private readonly signal = this.aborter.signal;
  /** Unset if the model was not reached. */
  private reception: Reception | undefined;
  private readonly models = new AskedModels();

  constructor(private readonly run: AgentRun) {}

  async ask(generate: (context: HookContext) => Promise<unknown>): Promise<Reception> {
    const { run, signal } = this;
    const generating = scope
      .run({ ...sideScope(run), probe: this, write: ignore }, () => generate({ abortSignal: signal, onChunk: ignore }))
      .catch((error: unknown) => {
        this.reception ??= classifyWithoutModel(error);
      });
    await unlessAborted(Promise.race([generating, whenAborted(signal)]), run.signal);
    this.aborter.abort();
    run.signal.throwIfAborted();
    return this.reception ?? 'failed';
  }

  /** It never gives a response, so no tool can run. */
  async callModel(request: ModelRequest, context: HookContext, next: CallModel): Promise<never> {
    const prompt = await toModelRequest(request, this.run.files);
    await through(this.run, this.attempt, next)(prompt, { ...context, abortSignal: this.signal });
    throw this.end('failed');
  }

  private readonly attempt: AroundModel = async (visit) => {
    this.signal.throwIfAborted();
    const request = { ...visit.request, messages: forModel(visit.request, visit.name) };
    const weigh = (reception: Reception) => this.models.weigh(visit.name, reception);
    const onChunk = ({ content = [] }: ModelChunk) => void (content.some(isOutput) && this.end(weigh('taken')));
    const response = await this.run.meter
      .call({ ...visit, request, context: { ...visit.context, onChunk } })
      .catch((error: unknown) => {
        this.signal.throwIfAborted();
        this.reception = weigh(classifyRejection(error));
        throw error;
      });
    throw this.end(weigh(findFlaw(response) === 'declined' ? 'refused' : 'taken'));
  };

  /** Gives an `AbortError`, which neither `retry` nor `fallback` acts on. */
  private end(reception: Reception): unknown {
    if (!this.signal.aborted) {
      this.reception = reception;
      this.aborter.abort();
    }
    return this.signal.reason;
  }
}
