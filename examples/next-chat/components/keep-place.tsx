import { Component, type ReactNode, type RefObject } from 'react';

interface Props {
  /** It scrolls from its bottom. */
  log: RefObject<HTMLElement | null>;
  firstMessageId: string | undefined;
  children: ReactNode;
}

/** Holds the reader's place when earlier messages arrive. Only a class can measure just before React changes the page. */
export class KeepPlace extends Component<Props> {
  override getSnapshotBeforeUpdate({ firstMessageId, log }: Props): number | null {
    return firstMessageId === this.props.firstMessageId ? null : (log.current?.scrollTop ?? null);
  }

  override componentDidUpdate({ log }: Props, _state: unknown, top: number | null) {
    if (top !== null) {
      log.current?.scrollTo({ top });
    }
  }

  override render() {
    return this.props.children;
  }
}
