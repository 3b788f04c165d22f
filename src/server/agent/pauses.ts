import { GenkitChatError } from '../../genkit/errors';
import { isRequest, saysSomething } from '../../genkit/parts';
import { type ModelRequest, type ModelResponse, messageIn } from '../genkit-route/complete-tool-calls';
import { withoutReasoning } from './marks';
import { GO_ON } from './prompt';
import { isPaused } from './quirks/responses';

/** After a call of its own, the model is asked again anyway. */
export function mustGoOn(response: ModelResponse): boolean {
  return isPaused(response) && !messageIn(response)?.content.some(isRequest);
}

/** For a sub-agent, whose caller reads only its last message. So all that it writes around its pauses becomes one. */
export async function callPastPauses(
  request: ModelRequest,
  call: (request: ModelRequest) => Promise<ModelResponse>,
  pausesLeft: number,
): Promise<ModelResponse> {
  const response = await call(request);
  const paused = messageIn(response);
  if (!paused || !mustGoOn(response)) {
    return response;
  }
  if (pausesLeft <= 0) {
    throw new GenkitChatError('ABORTED', 'The model has paused more often than maxTurns allows.');
  }
  const said = paused.content.some(saysSomething) ? [paused] : [];
  const rest = await callPastPauses(
    { ...request, messages: [...request.messages, ...said, GO_ON] },
    call,
    pausesLeft - 1,
  );
  // Its reasoning was signed over a "go on" message that no later prompt has.
  const ending = withoutReasoning(messageIn(rest) ?? { role: 'model', content: [] });
  return { ...rest, message: { ...ending, content: [...paused.content, ...ending.content] } };
}
