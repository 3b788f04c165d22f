import { useState } from 'react';
import { Markdown } from '../markdown';
import { Card, type CardProps } from './card';

/** A sub-agent. Its text streams into the card as the preliminary output, which a Stop takes away. */
export function ResearchCard(props: CardProps<'delegate_to_researcher'>) {
  const latest = props.part.output?.response;
  const [text, setText] = useState(latest ?? '');
  if (latest && latest !== text) {
    setText(latest);
  }
  const done = <Markdown text={text} />;
  const unknown = text && (
    <>
      {done}
      <small className="muted">This part of the report is not saved.</small>
    </>
  );
  return <Card {...props} title="Researcher" views={{ running: done, done, unknown }} />;
}
