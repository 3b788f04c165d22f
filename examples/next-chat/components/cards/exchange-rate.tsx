import { getInterrupt, restartInterrupt } from 'genkit-chat-transport/client';
import { Card, type CardProps } from './card';

/** A tool that interrupts itself, and runs again when it is restarted. */
export function ExchangeRateCard(props: CardProps<'getExchangeRate'>) {
  const { part, chat } = props;
  const interrupt = getInterrupt(part);
  const restart = () =>
    chat.addToolOutput({ tool: 'getExchangeRate', toolCallId: part.toolCallId, output: restartInterrupt() });
  const waiting = (
    <div className="actions">
      <span className="muted">{typeof interrupt === 'object' && String(interrupt.notice)}</span>
      <button type="button" className="primary" onClick={restart}>
        Get the rate
      </button>
    </div>
  );
  const done = part.state === 'output-available' && (
    <p className="figure">
      {part.output.rate ? `1 ${part.input.from} = ${part.output.rate} ${part.input.to}` : 'No such rate'}
    </p>
  );
  return <Card {...props} title="Exchange rate" views={{ waiting, done }} />;
}
