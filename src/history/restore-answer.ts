import type { UIMessage } from 'ai';
import type { AnswerMetadata } from '../formats/answer-metadata';
import type { AnswerReport } from '../formats/answer-summary';
import { type Card, readStamp, readTurnStamp } from '../formats/stamp';
import type { Message } from '../genkit/protocol';
import type { StepsOptions } from '../translate/steps';
import { readAppMetadata, Translator } from '../translate/translator';
import { MessageBuilder } from './message-builder';

/** Plays a stored answer through the translator of a live one. `genkit` is what only the whole chat can tell. */
export function restoreAnswer(replies: Message[], genkit: AnswerMetadata, options: StepsOptions): UIMessage {
  const builder = new MessageBuilder();
  const translator = new Translator((chunk) => builder.add(chunk), options);
  const { steps } = translator;
  const cards = new Map<string, Card>();
  const lastModelMessage = replies.findLast(({ role }) => role === 'model');
  let open: string[] = [];

  for (const message of replies) {
    if (message.role === 'model') {
      steps.endStep();
      open = steps.completeMessage(message.content);
      // A live turn gets the metadata of the message that each request ends with.
      if (open.length > 0 || message === lastModelMessage) {
        builder.addMetadata(readAppMetadata(message));
      }
      continue;
    }
    steps.addChunk(message);
    for (const [index, card] of cardsIn(message).entries()) {
      const id = open[index];
      if (card && id) {
        cards.set(id, card);
      }
    }
    // Calls that the user typed past stay open on the screen.
    if (open.length > 0 && !readTurnStamp(message) && !readStamp(message).isTypedPast) {
      steps.beginResume();
      open = [];
    }
  }

  if (genkit.finished === false) {
    steps.endStep();
    for (const id of open) {
      builder.showRunning(id);
    }
    translator.addMetadata({ open, ...genkit });
  } else {
    translator.finish({}, { open, ...reportIn(replies), ...genkit });
  }
  for (const [id, card] of cards) {
    builder.showCard(id, card);
  }
  return builder.build(options.answerId);
}

function cardsIn({ content }: Message): (Card | undefined)[] {
  return content.map((part) => readStamp(part).cards).find(Boolean) ?? [];
}

/** How the latest request of an answer on the chat server ended. */
export function reportIn(replies: Message[]): AnswerReport {
  return replies.map((message) => readStamp(message).summary).findLast(Boolean) ?? {};
}
