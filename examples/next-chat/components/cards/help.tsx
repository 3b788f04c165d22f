import { Card, type CardProps } from './card';

/** The tool's sources come as parts of their own, which the answer lists. */
export function HelpCard(props: CardProps<'searchHelp'>) {
  return <Card {...props} title="Search the help pages" views={{}} />;
}
