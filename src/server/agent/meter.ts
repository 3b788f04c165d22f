import type { Usage } from '../../formats/answer-metadata';
import { isOutput } from '../../genkit/parts';
import type { ModelChunk, Part } from '../../genkit/protocol';
import type { ModelRequest, ModelResponse } from '../genkit-route/complete-tool-calls';
import { GrowingContent } from './growing-content';
import type { AroundModel } from './quirks/genkit';
import { withWholeCharacters } from './quirks/requests';
import { mendResponse, toResponseDespite, withTotal } from './quirks/responses';
import { estimateTokens } from './transcript';

/** The name for tokens that middleware reports, when it has answered in a model's place. */
const UNKNOWN_MODEL = 'unknown';

/** The tokens of one turn. */
export interface TurnUsage {
  usage: Usage;
  usageByModel: Record<string, Usage>;
}

interface MeteredCall {
  name: string;
  count(): Usage | undefined;
}

/** Every call of a turn to a model passes here, whoever asks for it. So here its tokens are counted, and its plugin's slips mended. */
export class Meter {
  private readonly calls: MeteredCall[] = [];
  private responses = 0;

  /** Both tell of earlier runs: of the whole answer, and of this turn before a takeover. */
  constructor(
    private readonly ofAnswer: Usage | undefined,
    private readonly ofTurn: Partial<TurnUsage> = {},
  ) {}

  readAnswerUsage(): Usage {
    return addUp([this.ofAnswer, ...this.calls.map((call) => call.count())]);
  }

  readTurnUsage(): TurnUsage {
    const byModel = new Map(Object.entries(this.ofTurn.usageByModel ?? {}));
    let usage = addUp([this.ofTurn.usage]);
    for (const call of this.calls) {
      const counted = call.count();
      if (counted) {
        usage = addUp([usage, counted]);
        byModel.set(call.name, addUp([byModel.get(call.name), counted]));
      }
    }
    return { usage, usageByModel: Object.fromEntries(byModel) };
  }

  /** Gives the response as the provider meant it. Plugins report usage only at a call's end, so until then it is estimated. */
  readonly call: AroundModel = async ({ name, request, context, model }) => {
    const streamed = new GrowingContent();
    const call: MeteredCall = { name, count: () => estimateUsage(request, streamed.parts) };
    this.calls.push(call);
    function onChunk(chunk: ModelChunk): void {
      for (const part of chunk.content ?? []) {
        streamed.add(part);
      }
      context.onChunk?.(chunk);
    }

    let usage: Usage | undefined;
    try {
      const messages = request.messages.map(withWholeCharacters);
      const response = mendResponse(
        await model({ ...request, messages }, { ...context, onChunk: context.onChunk && onChunk }),
      );
      // A plugin may end a call that was stopped as if nothing had happened.
      usage = context.abortSignal?.aborted && !response.usage?.outputTokens ? call.count() : response.usage;
      this.responses++;
      return response;
    } catch (error) {
      usage = call.count();
      return toResponseDespite(error, streamed.parts) ?? Promise.reject(error);
    } finally {
      call.count = constant(usage);
    }
  };

  /** Runs model middleware. Its response's tokens count if no call that was seen here has given them. */
  async throughMiddleware(next: () => Promise<ModelResponse>): Promise<ModelResponse> {
    const before = this.responses;
    const response = await next();
    if (this.responses === before) {
      this.calls.push({ name: UNKNOWN_MODEL, count: constant(response.usage) });
    }
    return response;
  }
}

/** Outside `call`, so that it keeps no prompt alive. */
function constant<Value>(value: Value): () => Value {
  return () => value;
}

/** A call that has said nothing counts as never begun. */
function estimateUsage({ messages, tools = [] }: ModelRequest, output: Part[]): Usage | undefined {
  if (!output.some(isOutput)) {
    return undefined;
  }
  return {
    inputTokens: estimateTokens([...messages, { role: 'system', content: [{ data: tools }] }]),
    outputTokens: estimateTokens([{ role: 'model', content: output }]),
    isEstimate: true,
  };
}

function addUp(usages: (Usage | undefined)[]): Usage {
  const sums = new Map([['totalTokens', 0]]);
  for (const [counter, count] of usages.flatMap((usage) => Object.entries(withTotal(usage ?? {})))) {
    if (typeof count === 'number') {
      sums.set(counter, (sums.get(counter) ?? 0) + count);
    }
  }
  return { ...Object.fromEntries(sums), ...(usages.some((usage) => usage?.isEstimate) && { isEstimate: true }) };
}
