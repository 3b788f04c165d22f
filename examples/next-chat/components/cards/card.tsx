import type { ToolUIPart } from 'ai';
import { getInterrupt } from 'genkit-chat-transport/client';
import type { ReactNode } from 'react';
import type { ChatMessage } from '@/server/tools';
import { keepFocus } from '../focus';
import { sentenceFor } from '../sentence';
import { type ChatHelpers, isBusy } from '../transport';

export interface CardProps<Name extends string> {
  part: Extract<ChatMessage['parts'][number], { type: `tool-${Name}` }>;
  chat: ChatHelpers;
  /** A later message has skipped whatever is still open in an earlier one. */
  isLast: boolean;
}

const LABELS = {
  running: 'Working',
  waiting: 'Waiting for you',
  answered: 'Answered',
  done: 'Done',
  failed: 'Failed',
  denied: 'Denied',
  skipped: 'Skipped',
};

type Phase = keyof typeof LABELS;

function phaseOf(part: ToolUIPart, chat: ChatHelpers, { isLast }: { isLast: boolean }): Phase {
  if (part.state === 'output-error') {
    return 'failed';
  }
  if (part.state === 'output-denied') {
    return 'denied';
  }
  if (!getInterrupt(part)) {
    return part.state === 'output-available' && !part.preliminary ? 'done' : 'running';
  }
  if (!isLast) {
    return 'skipped';
  }
  if (part.state === 'input-available' || part.state === 'approval-requested') {
    return 'waiting';
  }
  return isBusy(chat) && part.approval?.approved !== false ? 'running' : 'answered';
}

interface Props extends Omit<CardProps<never>, 'part'> {
  part: ToolUIPart;
  title: string;
  /** What to show in each phase. */
  views: Partial<Record<Phase, ReactNode>>;
}

/** The frame of every tool card. */
export function Card({ part, chat, isLast, title, views }: Props) {
  const phase = phaseOf(part, chat, { isLast });
  return (
    <section className="card" data-phase={phase} aria-label={title}>
      <div className="card-head">
        <h2>{title}</h2>
        <span className={`badge ${phase}`}>{LABELS[phase]}</span>
      </div>
      {views[phase]}
      {part.errorText && <p className="muted">{sentenceFor(part.errorText)}</p>}
    </section>
  );
}

/** A button that answers a card, and goes away with the answer. */
export function CardButton({
  onPress,
  isPrimary = false,
  children,
}: {
  onPress(): unknown;
  isPrimary?: boolean;
  children: ReactNode;
}) {
  return (
    <button
      type="button"
      className={isPrimary ? 'primary' : undefined}
      onClick={() => {
        onPress();
        keepFocus();
      }}
    >
      {children}
    </button>
  );
}
