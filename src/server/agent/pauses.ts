import { GenkitChatError } from '../../genkit/errors';
import { isRequest, saysSomething } from '../../genkit/parts';
import { type ModelRequest, type ModelResponse, messageIn } from '../genkit-route/complete-tool-calls';
import { withoutReasoning } from './marks';
import { GO_ON } from './prompt';
import { DEFAULT_MAX_TURNS, type Envelope } from './quirks/genkit';
import { isPaused } from './quirks/responses';

/** After a call of its own, the model is asked again anyway. */
export function mustGoOn(response: ModelResponse): boolean {
  return isPaused(response) && !messageIn(response)?.content.some(isRequest);
}

/** The pauses of a sub-agent. Its caller reads only its last message, so all that it writes around them becomes one. */
export class Pauses {
  private turnsLeft = 0;
  private countInRound = 0;

  /** Gives the round with the pauses of the one before counted toward `maxTurns`. */
  beginRound(envelope: Envelope): Envelope {
    const currentTurn = envelope.currentTurn + this.countInRound;
    this.countInRound = 0;
    this.turnsLeft = (envelope.request.maxTurns ?? DEFAULT_MAX_TURNS) - currentTurn;
    return { ...envelope, currentTurn };
  }

  async callPast(
    request: ModelRequest,
    call: (request: ModelRequest) => Promise<ModelResponse>,
  ): Promise<ModelResponse> {
    const response = await call(request);
    const message = messageIn(response);
    const paused = mustGoOn(response) && message;
    // Genkit checks a call against `maxTurns` without the pauses of its own round.
    const needsTurn = paused || (this.countInRound > 0 && message?.content.some(isRequest));
    if (needsTurn && this.countInRound >= this.turnsLeft) {
      throw new GenkitChatError('ABORTED', 'The model has paused more often than maxTurns allows.');
    }
    if (!paused) {
      return response;
    }
    this.countInRound++;
    const said = paused.content.some(saysSomething) ? [paused] : [];
    const rest = await this.callPast({ ...request, messages: [...request.messages, ...said, GO_ON] }, call);
    // Its reasoning was signed over a "go on" message that no later prompt has.
    const ending = withoutReasoning(messageIn(rest) ?? { role: 'model', content: [] });
    return { ...rest, message: { ...ending, content: [...paused.content, ...ending.content] } };
  }
}
