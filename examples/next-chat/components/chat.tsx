'use client';
import { useGenkitChat } from 'genkit-chat-transport/react';
import { useEffect, useRef } from 'react';
import type { ChatMessage } from '@/server/tools';
import { Answer } from './answer';
import { localTime } from './cards/time-zone';
import { Composer } from './composer';
import { useGoingBack } from './going-back';
import { Notice } from './notice';
import { Question } from './question';
import { Queue } from './queue';
import { isBusy, transport, useChatList } from './transport';
import { Welcome } from './welcome';

interface Props {
  id: string;
  messages: ChatMessage[] | undefined;
  isScripted: boolean;
}

export function Chat({ id, messages, isScripted }: Props) {
  const chat = useGenkitChat({
    id,
    messages,
    transport,
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      if (toolName === 'getTimeZone') {
        void chat.addToolOutput({ tool: toolName, toolCallId, output: localTime() });
      }
    },
  });
  const { goBack, dialog } = useGoingBack(chat.messages);
  const log = useRef<HTMLDivElement>(null);
  const { mutate: refreshList } = useChatList();

  useEffect(() => {
    if (chat.status !== 'submitted') {
      void refreshList();
    }
  }, [chat.status, refreshList]);

  function send(message: Parameters<typeof chat.sendMessage>[0]) {
    void chat.sendMessage(message);
    log.current?.scrollTo({ top: 0 });
  }

  return (
    <main className="chat">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard has to be able to scroll it */}
      <div className="log" ref={log} role="log" aria-label="Conversation" aria-busy={isBusy(chat)} tabIndex={0}>
        <div className="column">
          {chat.messages.length === 0 && !chat.isLoading && !chat.error ? (
            <Welcome isScripted={isScripted} onPick={send} />
          ) : (
            <h1 className="unseen">Chat</h1>
          )}
          {chat.messages.map((message) =>
            message.role === 'user' ? (
              <Question key={message.id} message={message} chat={chat} goBack={goBack} />
            ) : (
              <Answer key={message.id} message={message} chat={chat} goBack={goBack} />
            ),
          )}
          <Notice chat={chat} />
        </div>
      </div>
      <div className="column dock">
        <Queue chat={chat} />
        <Composer chatId={id} isBusy={isBusy(chat)} onSend={send} onStop={chat.stop} />
      </div>
      {dialog}
    </main>
  );
}
