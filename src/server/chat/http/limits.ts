// A few megabytes of JSON can hold millions of objects, so a request's size alone does not bound what it costs.
import { fieldsOf } from '../../../util/json';
import { badRequest } from '../errors';

const MAX_MESSAGES = 100;
const MAX_PARTS = 1000;
/** Far beyond real messages, and it leaves room for the levels that a snapshot adds. */
const MAX_DEPTH = 200;
/** More than any model takes in one prompt. */
const MAX_VALUES = 250_000;

/** Looks at the text, since parsing it is already the work that a request must not cause. */
export function assertIsSmallJson(json: string): void {
  const marks = /["[\]{},]/g;
  let depth = 0;
  let values = 0;
  for (let mark = marks.exec(json)?.[0]; mark; mark = marks.exec(json)?.[0]) {
    if (mark === '"') {
      marks.lastIndex = endOfString(json, marks.lastIndex);
    } else if (mark === ']' || mark === '}') {
      depth--;
    } else if (++values > MAX_VALUES) {
      throw badRequest(`The body holds more than ${MAX_VALUES} values.`);
    } else if (mark !== ',' && ++depth > MAX_DEPTH) {
      throw badRequest(`The body is nested more than ${MAX_DEPTH} levels deep.`);
    }
  }
}

function endOfString(json: string, start: number): number {
  const marks = /"|\\./gs;
  marks.lastIndex = start;
  for (let mark = marks.exec(json)?.[0]; mark; mark = marks.exec(json)?.[0]) {
    if (mark === '"') {
      return marks.lastIndex;
    }
  }
  return json.length;
}

/** Takes a turn's body before any schema has gone through it. */
export function assertHasFewParts(body: unknown): void {
  const { message, resume } = fieldsOf(fieldsOf(body).data);
  const responses = asList(fieldsOf(resume).respond);
  const messages = [message, ...responses].flatMap(messagesStampedOn);
  if (messages.length > MAX_MESSAGES) {
    throw badRequest(`A request can hold ${MAX_MESSAGES} messages at most.`);
  }
  // The content and the stamp describe the same parts.
  const stampedParts = messages.flatMap((each) => asList(fieldsOf(each).parts));
  const questionParts = Math.max(asList(fieldsOf(message).content).length, stampedParts.length);
  if (questionParts + responses.length + asList(fieldsOf(resume).restart).length > MAX_PARTS) {
    throw badRequest(`A request can hold ${MAX_PARTS} parts at most.`);
  }
}

function messagesStampedOn(holder: unknown): unknown[] {
  const { questions, greeting } = fieldsOf(fieldsOf(fieldsOf(fieldsOf(holder).metadata).genkitChat).turn);
  return [...asList(greeting), ...asList(questions)];
}

function asList(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
