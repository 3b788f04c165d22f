import type { AbstractChat, ChatRequestOptions, UIMessage } from 'ai';
import { randomId } from '../util/random-id';
import { type Deferred, deferred } from '../util/waiting';

export type NewMessage<UI_MESSAGE extends UIMessage> = NonNullable<
  Parameters<AbstractChat<UI_MESSAGE>['sendMessage']>[0]
>;

/** A message that waits to be sent. */
export interface QueuedMessage<UI_MESSAGE extends UIMessage = UIMessage> {
  /** For `unqueue`. */
  id: string;
  /** What was passed to `sendMessage`. */
  message: NewMessage<UI_MESSAGE>;
}

interface Entry<UI_MESSAGE extends UIMessage> extends QueuedMessage<UI_MESSAGE> {
  options: ChatRequestOptions | undefined;
  done: Deferred<void>;
}

export class MessageQueue<UI_MESSAGE extends UIMessage> {
  private entries: Entry<UI_MESSAGE>[] = [];

  constructor(private readonly onChange: (queue: QueuedMessage<UI_MESSAGE>[]) => void) {}

  /** Resolves once the message has been answered, or taken back. */
  add(message: NewMessage<UI_MESSAGE>, options: ChatRequestOptions | undefined): Promise<void> {
    const done = deferred();
    this.set([...this.entries, { id: randomId(), message, options, done }]);
    return done.promise;
  }

  remove(id: string): void {
    this.entries.find((entry) => entry.id === id)?.done.resolve();
    this.set(this.entries.filter((entry) => entry.id !== id));
  }

  sendFirst(send: (message: NewMessage<UI_MESSAGE>, options: ChatRequestOptions | undefined) => Promise<void>): void {
    const [first, ...rest] = this.entries;
    if (!first) {
      return;
    }
    this.set(rest);
    send(first.message, first.options).then(first.done.resolve, () => first.done.resolve());
  }

  private set(entries: Entry<UI_MESSAGE>[]): void {
    this.entries = entries;
    this.onChange(entries.map(({ id, message }) => ({ id, message })));
  }
}
