import { Card, type CardProps } from './card';

export function ReminderCard(props: CardProps<'remindMe'>) {
  const { about, seconds } = props.part.input ?? {};
  const done = (
    <p className="muted">
      In {seconds} seconds: {about}
    </p>
  );
  return <Card {...props} title="Set a reminder" views={{ done }} />;
}
