'use client';
import type { LoadedChat } from 'genkit-chat-transport/client';
import { useGenkitChat } from 'genkit-chat-transport/react';
import { type MouseEvent, memo, useEffect, useMemo, useRef, useState } from 'react';
import type { ChatMessage } from '@/server/tools';
import { PAGE_SIZE } from '@/shared';
import { Answer } from './answer';
import { localTime } from './cards/time-zone';
import { Composer } from './composer';
import { Controls } from './controls';
import { useGoingBack } from './going-back';
import { KeepPlace } from './keep-place';
import { Notice, useStop } from './notice';
import { Question } from './question';
import { Queue } from './queue';
import { Status } from './status';
import { closedBecause, isBusy, transport } from './transport';
import { type MessageProps, useChatForMessages } from './use-chat-for-messages';
import { refreshChatLists } from './use-chat-list';
import { type Content, useDraft } from './use-draft';
import { useLeaveWarning } from './use-leave-warning';
import { useOvertakenChange } from './use-overtaken-change';
import { Welcome } from './welcome';

interface Props {
  id: string;
  loaded: LoadedChat<ChatMessage> | undefined;
  isScripted: boolean;
}

/** The hook keeps the objects of messages that have not changed, so only the one that streams renders again. */
const Message = memo((props: MessageProps) =>
  props.message.role === 'user' ? <Question {...props} /> : <Answer {...props} />,
);

export function Chat({ id, loaded, isScripted }: Props) {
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
  const forMessages = useChatForMessages(chat, { goBack, onEdit: overtaken.noteEdit });
  const messages = useMemo(
    () => chat.messages.map((message) => <Message key={message.id} message={message} chat={forMessages} />),
    [chat.messages, forMessages],
  );
  const stop = useStop(chat);
  const log = useRef<HTMLDivElement>(null);
  const firstId = chat.messages[0]?.id;
  const [failedBeforeId, setFailedBeforeId] = useState<string>();
  const isOpen = !closedBecause(chat);
  const canWrite = isOpen && !forMessages.isReadOnly;
  useLeaveWarning(chat);

  useEffect(() => {
    if (chat.status !== 'submitted') {
      refreshChatLists();
    }
  }, [chat.status]);

  function send(message: Content, steer = false) {
    void chat.sendMessage(message, { steer });
    log.current?.scrollTo({ top: 0 });
  }

  function takeBack(messageId: string, content: Content) {
    chat.unqueue(messageId);
    overtaken.forgetEdit(content.text);
    draft.putBack(content);
  }

  return (
    <main className="chat" onClickCapture={ignoreSecondClick}>
      <title>{chat.info?.title ?? 'Genkit chat'}</title>
      {chat.info && (
        <header className="chat-head">
          <h1>{chat.info.title}</h1>
          {isOpen && <Status status={chat.info.status} />}
        </header>
      )}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard has to be able to scroll it */}
      <div className="log" ref={log} role="log" aria-label="Conversation" aria-busy={isBusy(chat)} tabIndex={0}>
        <div className="column">
          <Controls>
            {chat.messages.length === 0 && !chat.isLoading && !chat.error && (
              <Welcome isScripted={isScripted} onPick={send} />
            )}
            {chat.hasOlder && (
              <button
                type="button"
                className="older"
                onClick={async () => (await chat.loadOlder()) || setFailedBeforeId(firstId)}
              >
                {failedBeforeId === firstId
                  ? 'Earlier messages could not be loaded. Try again'
                  : 'Show earlier messages'}
              </button>
            )}
            <Controls disabled={!canWrite}>
              <KeepPlace log={log} firstMessageId={firstId}>
                {messages}
              </KeepPlace>
            </Controls>
            <Notice chat={chat} stop={stop} onTakeBack={takeBack} />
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
        {canWrite && <Composer draft={draft} isBusy={isBusy(chat)} onSend={send} onStop={stop.press} />}
        {isOpen && !canWrite && (
          <p className="notice">This chat is shared with you. You can read it, but not write in it.</p>
        )}
      </div>
      {dialog}
    </main>
  );
}

let clicked: Element | null = null;

/** Most buttons go away when they are pressed, so the second click of a double click would hit another. */
function ignoreSecondClick(event: MouseEvent) {
  const button = (event.target as Element).closest('button');
  if (event.detail > 1 && button && button !== clicked) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    clicked = button;
  }
}
