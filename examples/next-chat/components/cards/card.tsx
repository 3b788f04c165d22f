import type { ToolUIPart } from 'ai';
import { getInterrupt } from 'genkit-chat-transport/client';
import type { ReactNode } from 'react';
import type { ChatMessage } from '@/server/tools';
import type { AgentChat } from '../use-agent-chat';

export interface CardProps<Name extends string> {
  part: Extract<ChatMessage['parts'][number], { type: `tool-${Name}` }>;
  chat: AgentChat;
  /** A later message has skipped whatever is still open in an earlier one. */
  isLast: boolean;
}

type Phase = 'preparing' | 'running' | 'waiting' | 'done' | 'failed' | 'denied' | 'skipped' | 'stopped';

function phaseOf(part: ToolUIPart, chat: AgentChat, isLast: boolean): Phase {
  if (part.state === 'output-error') {
    return 'failed';
  }
  if (part.state === 'output-denied') {
    return 'denied';
  }
  const isOpen = getInterrupt(part) !== undefined;
  if (part.state === 'output-available' && !isOpen) {
    return 'done';
  }
  if (isOpen && !isLast) {
    return 'skipped';
  }
  if (isOpen && (part.state === 'input-available' || part.state === 'approval-requested')) {
    return 'waiting';
  }
  if (isLast && chat.isBusy) {
    return part.state === 'input-streaming' ? 'preparing' : 'running';
  }
  // An answer that waits for those of its neighbours is not sent yet.
  return isOpen ? 'preparing' : 'stopped';
}

interface Props extends Omit<CardProps<never>, 'part'> {
  part: ToolUIPart;
  title: string;
  /** What to show in each phase. Without one, a skeleton stands in while the tool works. */
  views: Partial<Record<Phase, ReactNode>>;
}

/** The frame of every tool card. */
export function Card({ part, chat, isLast, title, views }: Props) {
  const phase = phaseOf(part, chat, isLast);
  const isWorking = phase === 'preparing' || phase === 'running';
  return (
    <section className="card" data-phase={phase} aria-label={title}>
      <div className="card-head">
        <h3>{title}</h3>
        <span className="badge">{phase === 'waiting' ? 'waiting for you' : phase}</span>
      </div>
      {views[phase] || (isWorking && <div className="skeleton pulse" />)}
      {part.errorText && <p className="muted">{part.errorText}</p>}
    </section>
  );
}
