'use client';

import { type AgentName, catalog } from '@/catalog';
import type { ChatMessage } from '@/server/tools';
import { Answer } from './answer';
import { Composer } from './composer';
import { Question } from './question';
import { useAgentChat } from './use-agent-chat';

export function Chat({ agent, id, restored }: { agent: AgentName; id: string; restored: ChatMessage[] }) {
  const chat = useAgentChat(agent, id, restored);
  const { messages, error, isBusy } = chat;
  const { title, intro, prompts } = catalog[agent];
  const endsInQuestion = messages.at(-1)?.role === 'user';

  return (
    <main>
      <div className="scroller">
        <div className="thread" role="log" aria-busy={isBusy}>
          {messages.length === 0 && (
            <section className="welcome">
              <h2>{title}</h2>
              <p>{intro}</p>
              {prompts.map((text) => (
                <button type="button" key={text} onClick={() => chat.sendMessage({ text })}>
                  {text}
                </button>
              ))}
            </section>
          )}
          {messages.map((message) =>
            message.role === 'user' ? (
              <Question key={message.id} message={message} chat={chat} />
            ) : (
              <Answer key={message.id} message={message} chat={chat} />
            ),
          )}
          {isBusy && endsInQuestion && <p className="muted pulse">Thinking…</p>}
          {!isBusy && (error || endsInQuestion) && (
            <div className={error ? 'problem failed' : 'problem'} role="alert">
              <span>{error?.message ?? 'This message has no answer.'}</span>
              <button type="button" className="retry" onClick={chat.retry}>
                Retry
              </button>
            </div>
          )}
        </div>
      </div>
      <Composer isBusy={isBusy} onSend={(text) => chat.sendMessage({ text })} onStop={chat.stop} />
    </main>
  );
}
