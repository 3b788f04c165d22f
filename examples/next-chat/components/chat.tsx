'use client';
import type { LoadedChat } from 'genkit-chat-transport/client';
import { useGenkitChat } from 'genkit-chat-transport/react';
import { useEffect, useRef } from 'react';
import type { ChatMessage } from '@/server/tools';
import { PAGE_SIZE } from '@/shared';
import { Answer } from './answer';
import { localTime } from './cards/time-zone';
import { Composer } from './composer';
import { Controls } from './controls';
import { useGoingBack } from './going-back';
import { Notice } from './notice';
import { Question } from './question';
import { Queue } from './queue';
import { IsReadOnly } from './read-only';
import { isBusy, isDeleted, transport } from './transport';
import { refreshChatLists, useChatList } from './use-chat-list';
import { type Content, useDraft } from './use-draft';
import { useKeptText } from './use-kept-text';
import { useOvertakenChange } from './use-overtaken-change';
import { Welcome } from './welcome';

interface Props {
  id: string;
  title: string | undefined;
  loaded: LoadedChat<ChatMessage> | undefined;
  isReadOnly: boolean;
  isScripted: boolean;
}

export function Chat({ id, title, loaded, isReadOnly, isScripted }: Props) {
  const draft = useDraft(id);
  const overtaken = useOvertakenChange(id, draft);
  const chat = useGenkitChat({
    ...loaded,
    ...overtaken.callbacks,
    id,
    transport,
    pageSize: PAGE_SIZE,
    live: true,
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      if (toolName === 'getTimeZone') {
        void chat.addToolOutput({ tool: toolName, toolCallId, output: localTime() });
      }
    },
  });
  const { goBack, dialog } = useGoingBack(chat.messages);
  // A Stop before the first word leaves no answer that could say so.
  const [stoppedAt, setStoppedAt] = useKeptText(`stopped:${id}`);
  const log = useRef<HTMLDivElement>(null);
  const listed = useChatList()
    .data?.flatMap((page) => page.chats)
    .find((each) => each.id === id);
  const canWrite = !isReadOnly && !isDeleted(chat);

  useEffect(() => {
    if (chat.status !== 'submitted') {
      refreshChatLists();
    }
  }, [chat.status]);

  function send(message: Content) {
    void chat.sendMessage(message);
    log.current?.scrollTo({ top: 0 });
  }

  function stop() {
    setStoppedAt(chat.messages.findLast(({ role }) => role === 'user')?.id ?? '');
    void chat.stop();
  }

  function takeBack(messageId: string, content: Content) {
    chat.unqueue(messageId);
    overtaken.forgetEdit(content.text);
    draft.putBack(content);
  }

  return (
    <main className="chat">
      <title>{listed?.title ?? title ?? 'Genkit chat'}</title>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard has to be able to scroll it */}
      <div className="log" ref={log} role="log" aria-label="Conversation" aria-busy={isBusy(chat)} tabIndex={0}>
        <div className="column">
          <Controls>
            {chat.messages.length === 0 && !chat.isLoading && !chat.error ? (
              <Welcome isScripted={isScripted} onPick={send} />
            ) : (
              <h1 className="unseen">Chat</h1>
            )}
            {chat.hasOlder && (
              <button type="button" className="older" onClick={chat.loadOlder}>
                Show earlier messages
              </button>
            )}
            <IsReadOnly value={isReadOnly}>
              <Controls disabled={!canWrite}>
                {chat.messages.map((message) =>
                  message.role === 'user' ? (
                    <Question
                      key={message.id}
                      message={message}
                      chat={chat}
                      goBack={goBack}
                      onEdit={overtaken.noteEdit}
                    />
                  ) : (
                    <Answer key={message.id} message={message} chat={chat} goBack={goBack} />
                  ),
                )}
              </Controls>
              <Notice chat={chat} stoppedAt={stoppedAt} onTakeBack={takeBack} />
            </IsReadOnly>
          </Controls>
        </div>
      </div>
      <div className="column dock">
        {overtaken.notice && (
          <p className="notice" role="status">
            {overtaken.notice}
          </p>
        )}
        <Queue chat={chat} onTakeBack={takeBack} />
        {canWrite && <Composer draft={draft} isBusy={isBusy(chat)} onSend={send} onStop={stop} />}
        {isReadOnly && <p className="notice">This chat is shared with you. You can read it, but not write in it.</p>}
      </div>
      {dialog}
    </main>
  );
}
