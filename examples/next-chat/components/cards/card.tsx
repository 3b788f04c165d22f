import type { ToolUIPart } from 'ai';
import { type ReactNode, useEffect, useState } from 'react';
import type { ChatMessage } from '@/server/tools';
import { keepFocus } from '../focus';
import { sentenceFor } from '../sentence';
import type { MessageProps } from '../use-chat-for-messages';
import { type Phase, phaseOf } from './phase';

export interface CardProps<Name extends string> extends MessageProps {
  part: Extract<ChatMessage['parts'][number], { type: `tool-${Name}` }>;
}

const LABELS: Record<Phase, string> = {
  running: 'Working',
  waiting: 'Waiting for you',
  unconfirmed: 'Not confirmed yet',
  done: 'Done',
  failed: 'Failed',
  unknown: 'Outcome unknown',
  denied: 'Denied',
  skipped: 'Skipped',
  'not-run': 'Not run',
};

interface Props extends MessageProps {
  part: ToolUIPart;
  title: string;
  /** What to show in each phase. */
  views?: Partial<Record<Phase, ReactNode>>;
}

/** The frame of every tool card. */
export function Card({ part, chat, message, title, views }: Props) {
  const phase = phaseOf(part, chat.answeringId === message.id && !chat.unconfirmed.includes(message.id));
  const isStopped = message.metadata?.genkit?.stopped && (phase === 'unknown' || phase === 'not-run');
  const label = chat.isReadOnly && phase === 'waiting' ? 'Waiting for the owner' : LABELS[phase];
  return (
    <section className="card" data-phase={phase} aria-label={title}>
      <div className="card-head">
        <h2>{title}</h2>
        <span className={`badge ${phase}`}>{isStopped ? 'Stopped' : label}</span>
      </div>
      {views?.[phase]}
      {phase === 'failed' && part.errorText && <p className="muted">{sentenceFor(part.errorText)}</p>}
    </section>
  );
}

/** How long a new button ignores clicks, which were meant for whatever was in its place. */
const ARMING_MS = 700;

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
  const [isArmed, setIsArmed] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setIsArmed(true), ARMING_MS);
    return () => clearTimeout(timer);
  }, []);
  return (
    <button
      type="button"
      className={isPrimary ? 'primary' : undefined}
      disabled={!isArmed}
      onClick={() => {
        onPress();
        keepFocus();
      }}
    >
      {children}
    </button>
  );
}
