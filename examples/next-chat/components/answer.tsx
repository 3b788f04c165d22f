import Markdown from 'react-markdown';
import remarkGfm from 'remark-gfm';
import type { ChatMessage } from '@/server/tools';
import { ExchangeRateCard } from './cards/exchange-rate';
import { PayeeCard } from './cards/payee';
import { TimeZoneCard } from './cards/time-zone';
import { TransferCard } from './cards/transfer';
import { WeatherCard } from './cards/weather';
import type { AgentChat } from './use-agent-chat';

export function Answer({ message, chat }: { message: ChatMessage; chat: AgentChat }) {
  const isLast = message.id === chat.messages.at(-1)?.id;
  return (
    <article className="answer" aria-label="Assistant">
      {message.parts.map((part, index) => (
        <Part key={index} part={part} chat={chat} isLast={isLast} />
      ))}
      <button
        type="button"
        className="quiet"
        disabled={chat.isBusy}
        onClick={() => chat.regenerate({ messageId: message.id })}
      >
        Regenerate
      </button>
    </article>
  );
}

function Part({ part, ...context }: { part: ChatMessage['parts'][number]; chat: AgentChat; isLast: boolean }) {
  switch (part.type) {
    case 'text':
      // An image would let a model's text make the browser call any URL.
      return (
        <div className="prose">
          <Markdown remarkPlugins={[remarkGfm]} disallowedElements={['img']}>
            {part.text}
          </Markdown>
        </div>
      );
    case 'reasoning':
      return (
        <details className="muted">
          <summary>Reasoning</summary>
          {part.text}
        </details>
      );
    case 'tool-getWeather':
      return <WeatherCard part={part} {...context} />;
    case 'tool-getTimeZone':
      return <TimeZoneCard part={part} {...context} />;
    case 'tool-userApproval':
      return <PayeeCard part={part} {...context} />;
    case 'tool-transferMoney':
      return <TransferCard part={part} {...context} />;
    case 'tool-getExchangeRate':
      return <ExchangeRateCard part={part} {...context} />;
    default:
      return null;
  }
}
