import { Card, CardButton, type CardProps } from './card';

/** An interrupt that is answered with an output of its own. */
export function PayeeCard(props: CardProps<'confirmPayee'>) {
  const { part, chat } = props;
  const answer = (output: { isAdded: boolean }) =>
    chat.addToolOutput({ tool: 'confirmPayee', toolCallId: part.toolCallId, output });
  const waiting = (
    <div className="actions">
      <CardButton onPress={() => answer({ isAdded: false })}>Cancel</CardButton>
      <CardButton isPrimary onPress={() => answer({ isAdded: true })}>
        Add payee
      </CardButton>
    </div>
  );
  const done = <p className="muted">{part.output?.isAdded ? 'Added.' : 'Not added.'}</p>;
  return (
    <Card {...props} title={`New payee${part.input?.name ? `: ${part.input.name}` : ''}`} views={{ waiting, done }} />
  );
}
