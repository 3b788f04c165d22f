import { Card, type CardProps } from './card';

/** An interrupt that is answered with an output of its own. */
export function PayeeCard(props: CardProps<'userApproval'>) {
  const { part, chat } = props;
  const answer = (approved: boolean) =>
    chat.addToolOutput({ tool: 'userApproval', toolCallId: part.toolCallId, output: { approved } });
  const waiting = (
    <div className="actions">
      <button type="button" className="primary" onClick={() => answer(true)}>
        Approve
      </button>
      <button type="button" onClick={() => answer(false)}>
        Reject
      </button>
    </div>
  );
  const done = <p className="muted">{part.output?.approved ? 'You approved.' : 'You rejected this.'}</p>;
  return <Card {...props} title={part.input?.question ?? 'Question'} views={{ waiting, done }} />;
}
