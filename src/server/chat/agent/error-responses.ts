import { type Outcome, withStamp } from '../../../formats/stamp';
import type { RequestPart, ResponsePart } from '../../../genkit/protocol';
import { NOT_RUN, OUTCOME_UNKNOWN } from '../../../translate/tool-card';

/** A response that tells the model of an error, and shows as `output-error`. */
export function errorResponse(
  { toolRequest: { name, ref } }: RequestPart,
  { outcome, errorText, forModel = errorText }: { outcome: Outcome; errorText: string; forModel?: string },
): ResponsePart {
  return withStamp<ResponsePart>(
    { toolResponse: { name, ref, output: { error: forModel } } },
    { card: { state: 'output-error', errorText, outcome } },
  );
}

/** What a draft holds for a call that has no result yet. */
export function standInResponse(request: RequestPart, { mayHaveRun }: { mayHaveRun: boolean }): ResponsePart {
  return errorResponse(
    request,
    mayHaveRun ? { outcome: 'unknown', errorText: OUTCOME_UNKNOWN } : { outcome: 'not-run', errorText: NOT_RUN },
  );
}
