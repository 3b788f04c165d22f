import { Markdown } from '../markdown';
import { Card, type CardProps } from './card';

/** A sub-agent. Its text streams into the card as the preliminary output. */
export function ResearchCard(props: CardProps<'delegate_to_researcher'>) {
  const text = props.part.output?.response ?? '';
  const views = { running: <Markdown text={text} isStreaming />, done: <Markdown text={text} isStreaming={false} /> };
  return <Card {...props} title="Researcher" views={views} />;
}
