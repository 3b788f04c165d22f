// What a model is told where a tool's input could not be used, or its result cannot.

import { readStamp } from '../../formats/stamp';
import type { RequestPart, ResponsePart } from '../../genkit/protocol';
import { copyAsJson } from '../../util/json';
import type { ErrorMask } from '../errors';
import type { HookContext } from '../genkit-route/complete-tool-calls';
import { errorResponse } from '../stored-answer';
import { type CallTool, isAboutResult } from './quirks/genkit';

const INPUT_FAULTS = {
  'cut-off': 'The tool did not run, because the token limit cut its input off.',
  'not-json': 'The tool did not run, because the arguments of this call, or of one beside it, were not valid JSON.',
};

/** A tool runs with the input that the model wrote, or not at all. */
export function toInputFaultResponse(request: RequestPart): ResponsePart | undefined {
  const { inputFault } = readStamp(request);
  return inputFault && errorResponse(request, { outcome: 'not-run', errorText: INPUT_FAULTS[inputFault] });
}

export function toUnknownToolResponse(request: RequestPart, toolNames: string[]): ResponsePart | undefined {
  const { name } = request.toolRequest;
  const forModel = `There is no tool named ${name}. The tools are: ${toolNames.join(', ') || 'none'}.`;
  return toolNames.includes(name)
    ? undefined
    : errorResponse(request, { outcome: 'failed', errorText: 'There is no such tool.', forModel });
}

/** Gives the response as JSON. A tool that has returned has done its work, so a result that cannot be used is no failure. */
export async function callTool(
  request: RequestPart,
  context: HookContext<unknown>,
  next: CallTool,
  errors: ErrorMask,
): Promise<ResponsePart | undefined> {
  let hasBegun = false;
  function onTraceStart(): void {
    hasBegun = true;
    context.onTraceStart?.();
  }
  try {
    const response = await next(request, { ...context, onTraceStart });
    return response && copyAsJson(response);
  } catch (error) {
    if (!hasBegun || !isAboutResult(error)) {
      throw error;
    }
    errors.report(error);
    return errorResponse(request, { outcome: 'unknown', errorText: 'The tool ran, but its result could not be read.' });
  }
}
