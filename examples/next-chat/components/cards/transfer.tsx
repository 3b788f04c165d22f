import { useState } from 'react';
import { Card, type CardProps } from './card';

const dollars = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

/** The SDK's own approval: approving runs the tool, and denying tells the model why. */
export function TransferCard(props: CardProps<'transferMoney'>) {
  const { part, chat } = props;
  const [reason, setReason] = useState('');
  const waiting = part.state === 'approval-requested' && (
    <div className="actions">
      <input
        aria-label="Reason for denying"
        placeholder="Reason, if you deny"
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
      <button
        type="button"
        onClick={() =>
          chat.addToolApprovalResponse({ id: part.approval.id, approved: false, reason: reason.trim() || undefined })
        }
      >
        Deny
      </button>
      <button
        type="button"
        className="primary"
        onClick={() => chat.addToolApprovalResponse({ id: part.approval.id, approved: true })}
      >
        Approve
      </button>
    </div>
  );
  const done = <p className="muted">Sent. Reference {part.output?.reference}</p>;
  const denied = <p className="muted">{part.approval?.reason ?? 'Not sent.'}</p>;
  const { to, dollars: amount } = part.input ?? {};
  const title = to && amount !== undefined ? `Transfer ${dollars.format(amount)} to ${to}` : 'Transfer';
  return <Card {...props} title={title} views={{ waiting, done, denied }} />;
}
