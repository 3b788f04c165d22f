import type { ChatRequestOptions } from 'ai';
import type { Queued } from '../../formats/outbox';
import { fieldsOf } from '../../util/json';
import { type Deferred, deferred } from '../../util/waiting';
import type { NewMessage } from '../options';
import { idsOf } from '../state/outbox';
import type { Context } from './context';
import { toUIMessage, withFilesRead } from './sending';

/** What `storage` cannot or must not keep of a queued message. */
interface Extras {
  options: ChatRequestOptions | undefined;
  message: Promise<NewMessage>;
  done: Deferred<void>;
}

/** Puts messages into the outbox's queue, and sends them from it. */
export class Queue {
  private readonly extras = new Map<string, Extras>();

  constructor(private readonly context: Context) {}

  /** Resolves once the message has been answered or taken back, or the page has left the chat. */
  async add(message: NewMessage, options: ChatRequestOptions | undefined, goesFirst: boolean): Promise<void> {
    const { chat, dispatch } = this.context;
    const id = ('id' in message && message.id) || chat.generateId();
    const extras = { options, message: withFilesRead(message), done: deferred() };
    this.extras.set(id, extras);
    const body = options?.body && fieldsOf(options.body);
    dispatch({
      type: 'queued',
      entry: { kind: 'queued', id, at: Date.now(), message: fieldsOf(message), body },
      goesFirst,
    });

    const read = await extras.message.catch((error: unknown) => {
      dispatch({ type: 'unqueued', id, screen: chat.messages });
      throw error;
    });
    if (read !== message) {
      dispatch({ type: 'files-read', id, message: fieldsOf(read) });
    }
    return extras.done.promise;
  }

  /** The entry leaves the queue when its request begins, so no reload comes between the two. */
  async send({ id, message, body }: Queued): Promise<void> {
    const { chat, dispatch } = this.context;
    const extras = this.extras.get(id);
    this.extras.delete(id);
    try {
      // The outbox holds what `sendMessage` was given.
      const read = (await extras?.message) ?? (message as NewMessage);
      await chat.sendMessage(toUIMessage(read, id), extras?.options ?? { body });
    } finally {
      // A message that the SDK would not take must not be tried for ever.
      if (idsOf(this.context.state.outbox, 'queued').includes(id)) {
        dispatch({ type: 'unqueued', id, screen: chat.messages });
      }
      extras?.done.resolve();
    }
  }

  /** Settles the promises of the messages that will not be sent from here. */
  settle(): void {
    const { page, outbox } = this.context.state;
    const waiting = idsOf(outbox, 'queued');
    for (const [id, { done }] of this.extras) {
      if (!waiting.includes(id)) {
        this.extras.delete(id);
      }
      if (!waiting.includes(id) || page === 'away') {
        done.resolve();
      }
    }
  }
}
