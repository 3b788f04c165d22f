import { getInterrupt, restartInterrupt } from 'genkit-chat-transport/client';
import { Card, CardButton, type CardProps } from './card';

/** A tool that interrupts itself, and runs again when it is restarted. */
export function ExchangeRateCard(props: CardProps<'getExchangeRate'>) {
  const { part, chat } = props;
  const { from, to } = part.input ?? {};
  const interrupt = getInterrupt(part);
  const waiting = (
    <div className="actions">
      <span className="muted">{typeof interrupt === 'object' && String(interrupt.notice)}</span>
      <CardButton
        isPrimary
        onPress={() =>
          chat.addToolOutput({ tool: 'getExchangeRate', toolCallId: part.toolCallId, output: restartInterrupt() })
        }
      >
        Get the rate
      </CardButton>
    </div>
  );
  const done = <p className="figure">{part.output?.rate ? `1 ${from} = ${part.output.rate} ${to}` : 'No such rate'}</p>;
  return (
    <Card
      {...props}
      title={from && to ? `Exchange rate, ${from} to ${to}` : 'Exchange rate'}
      views={{ waiting, done }}
    />
  );
}
