import type { ChatMessage } from '@/server/tools';
import { AnswerFooter } from './answer-footer';
import { Attachment } from './attachment';
import { ExchangeRateCard } from './cards/exchange-rate';
import { HelpCard } from './cards/help';
import { PayeeCard } from './cards/payee';
import { ReminderCard } from './cards/reminder';
import { ResearchCard } from './cards/research';
import { TimeZoneCard } from './cards/time-zone';
import { TransferCard } from './cards/transfer';
import { WeatherCard } from './cards/weather';
import type { MessageProps } from './going-back';
import { Markdown } from './markdown';
import { type ChatHelpers, isBusy } from './transport';

export function Answer({ message, chat, goBack }: MessageProps) {
  const isLast = message.id === chat.messages.at(-1)?.id;
  const sources = message.parts.filter((part) => part.type === 'source-url' || part.type === 'source-document');
  return (
    <article className="answer" aria-label="Assistant">
      {message.parts.map((part, index) => (
        <Part key={index} part={part} chat={chat} message={message} />
      ))}
      {sources.length > 0 && (
        <ul className="chips" aria-label="Sources">
          {[...new Map(sources.map((source) => [source.sourceId, source])).values()].map((source) => (
            <li key={source.sourceId}>
              {source.type === 'source-url' ? (
                <span className="chip">
                  <a href={source.url} target="_blank" rel="noreferrer">
                    {source.title}
                  </a>
                </span>
              ) : (
                <small className="muted">{source.title}</small>
              )}
            </li>
          ))}
        </ul>
      )}
      {!(isLast && isBusy(chat)) && <AnswerFooter message={message} chat={chat} goBack={goBack} />}
    </article>
  );
}

function Part({ part, ...props }: { part: ChatMessage['parts'][number]; chat: ChatHelpers; message: ChatMessage }) {
  switch (part.type) {
    case 'text':
      return <Markdown text={part.text} isStreaming={part.state === 'streaming'} />;
    case 'reasoning':
      return (
        <details className="reasoning" open={part.state === 'streaming'}>
          <summary>Reasoning</summary>
          <Markdown text={part.text} isStreaming={part.state === 'streaming'} />
        </details>
      );
    case 'file':
      return <Attachment file={part} />;
    case 'tool-getWeather':
      return <WeatherCard part={part} {...props} />;
    case 'tool-searchHelp':
      return <HelpCard part={part} {...props} />;
    case 'tool-getTimeZone':
      return <TimeZoneCard part={part} {...props} />;
    case 'tool-confirmPayee':
      return <PayeeCard part={part} {...props} />;
    case 'tool-transferMoney':
      return <TransferCard part={part} {...props} />;
    case 'tool-getExchangeRate':
      return <ExchangeRateCard part={part} {...props} />;
    case 'tool-remindMe':
      return <ReminderCard part={part} {...props} />;
    case 'tool-delegate_to_researcher':
      return <ResearchCard part={part} {...props} />;
    default:
      return null;
  }
}
