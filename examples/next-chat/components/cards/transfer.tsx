import { type SyntheticEvent, useState } from 'react';
import { keepFocus } from '../focus';
import { Card, CardButton, type CardProps } from './card';

const dollars = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

/** The SDK's own approval: approving runs the tool, and denying tells the model why. */
export function TransferCard(props: CardProps<'transferMoney'>) {
  const { part, chat } = props;
  const [reason, setReason] = useState('');
  const id = part.approval?.id ?? '';

  const deny = () => chat.addToolApprovalResponse({ id, approved: false, reason: reason.trim() || undefined });

  function submitReason(event: SyntheticEvent) {
    event.preventDefault();
    if (reason.trim()) {
      void deny();
      keepFocus();
    }
  }

  // Other cards have their buttons at the end of the row, so a repeated click on one of those cannot pay.
  const waiting = (
    <form className="actions from-start" onSubmit={submitReason}>
      <CardButton isPrimary onPress={() => chat.addToolApprovalResponse({ id, approved: true })}>
        Approve
      </CardButton>
      <CardButton onPress={deny}>Deny</CardButton>
      <input
        aria-label="Reason for denying"
        placeholder="Reason, if you deny"
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
    </form>
  );
  // A call to a bank can also fail after the bank has paid.
  const unknown = <p>The money may have been sent. Check your account before you ask for this transfer again.</p>;
  const done = <p className="muted">Sent. Reference {part.output?.reference}</p>;
  const notSent = <p className="muted">Not sent.{part.approval?.reason && ` Your reason: ${part.approval.reason}`}</p>;
  const unconfirmed = (
    <p>You {part.approval?.approved ? 'approved' : 'denied'} it. The server has not confirmed that yet.</p>
  );
  const { to, dollars: amount } = part.input ?? {};
  const title = to && amount !== undefined ? `Transfer ${dollars.format(amount)} to ${to}` : 'Transfer';
  return (
    <Card
      {...props}
      title={title}
      views={{
        waiting,
        unconfirmed,
        done,
        unknown,
        failed: unknown,
        denied: notSent,
        skipped: notSent,
        'not-run': notSent,
      }}
    />
  );
}
