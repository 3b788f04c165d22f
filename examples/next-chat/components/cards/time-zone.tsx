import { Card, type CardProps } from './card';

export function TimeZoneCard(props: CardProps<'getTimeZone'>) {
  const { part, chat } = props;
  // `onToolCall` answers at once, but does not fire for a call that was restored.
  const waiting = (
    <div className="actions">
      <button type="button" className="primary" onClick={() => chat.shareTimeZone(part.toolCallId)}>
        Share
      </button>
    </div>
  );
  return <Card {...props} title="Your time zone" views={{ waiting, done: <p>{part.output?.timeZone}</p> }} />;
}
