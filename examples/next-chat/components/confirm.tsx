import { type ReactNode, useId } from 'react';

interface Props {
  title: string;
  action: string;
  children: ReactNode;
  onClose(isConfirmed: boolean): void;
}

function open(dialog: HTMLDialogElement | null) {
  if (!dialog?.open) {
    dialog?.showModal();
  }
}

export function Confirm({ title, action, children, onClose }: Props) {
  const titleId = useId();
  return (
    <dialog
      ref={open}
      aria-labelledby={titleId}
      onClose={(event) => onClose(event.currentTarget.returnValue === 'yes')}
    >
      <h2 id={titleId}>{title}</h2>
      <p>{children}</p>
      <form method="dialog" className="actions">
        <button type="submit">Cancel</button>
        <button type="submit" className="primary" value="yes">
          {action}
        </button>
      </form>
    </dialog>
  );
}
