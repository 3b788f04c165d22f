import { Card, CardButton, type CardProps } from './card';

export function localTime() {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  return { timeZone, time: new Date().toLocaleTimeString([], { timeStyle: 'short' }) };
}

export function TimeZoneCard(props: CardProps<'getTimeZone'>) {
  const { part, chat } = props;
  // `onToolCall` answers at once, but only in the tab that sent the message.
  const waiting = (
    <div className="actions">
      <CardButton
        isPrimary
        onPress={() => chat.addToolOutput({ tool: 'getTimeZone', toolCallId: part.toolCallId, output: localTime() })}
      >
        Share
      </CardButton>
    </div>
  );
  return <Card {...props} title="Your time zone" views={{ waiting, done: <p>{part.output?.timeZone}</p> }} />;
}
