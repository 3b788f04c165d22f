import { type SyntheticEvent, useState } from 'react';
import { keepFocus } from '../focus';
import { Card, CardButton, type CardProps } from './card';

const dollars = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

/** The SDK's own approval: approving runs the tool, and denying tells the model why. */
export function TransferCard(props: CardProps<'transferMoney'>) {
  const { part, chat } = props;
  const [reason, setReason] = useState('');
  const id = part.approval?.id ?? '';

  function deny(event: SyntheticEvent) {
    event.preventDefault();
    void chat.addToolApprovalResponse({ id, approved: false, reason: reason.trim() || undefined });
    keepFocus();
  }

  const waiting = (
    <form className="actions" onSubmit={deny}>
      <input
        aria-label="Reason for denying"
        placeholder="Reason, if you deny"
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
      <div className="actions">
        <button type="submit">Deny</button>
        <CardButton isPrimary onPress={() => chat.addToolApprovalResponse({ id, approved: true })}>
          Approve
        </CardButton>
      </div>
    </form>
  );
  const done = <p className="muted">Sent. Reference {part.output?.reference}</p>;
  const notSent = <p className="muted">Not sent.{part.approval?.reason && ` Your reason: ${part.approval.reason}`}</p>;
  const { to, dollars: amount } = part.input ?? {};
  const title = to && amount !== undefined ? `Transfer ${dollars.format(amount)} to ${to}` : 'Transfer';
  return <Card {...props} title={title} views={{ waiting, done, denied: notSent, skipped: notSent }} />;
}
