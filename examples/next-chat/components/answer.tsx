import type { ChatMessage } from '@/server/tools';
import { AnswerFooter } from './answer-footer';
import { Attachment } from './attachment';
import { Card } from './cards/card';
import { ExchangeRateCard } from './cards/exchange-rate';
import { PayeeCard } from './cards/payee';
import { ReminderCard } from './cards/reminder';
import { ResearchCard } from './cards/research';
import { TimeZoneCard } from './cards/time-zone';
import { TransferCard } from './cards/transfer';
import { WeatherCard } from './cards/weather';
import { Chart } from './chart';
import { Markdown } from './markdown';
import type { MessageProps } from './use-chat-for-messages';

export function Answer({ message, chat }: MessageProps) {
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
      {chat.answeringId !== message.id && <AnswerFooter message={message} chat={chat} />}
    </article>
  );
}

function Part({ part, ...props }: MessageProps & { part: ChatMessage['parts'][number] }) {
  switch (part.type) {
    case 'text':
      return <Markdown text={part.text} />;
    case 'reasoning':
      return (
        <details className="reasoning" open={part.state === 'streaming'}>
          <summary>Reasoning</summary>
          <Markdown text={part.text} />
        </details>
      );
    case 'file':
      return <Attachment file={part} />;
    case 'tool-getWeather':
      return <WeatherCard part={part} {...props} />;
    case 'tool-searchHelp':
      return <Card part={part} {...props} title="Search the help pages" />;
    case 'tool-drawChart':
      return <Card part={part} {...props} title="Read the table" />;
    case 'data-chart':
      return <Chart {...part.data} />;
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
