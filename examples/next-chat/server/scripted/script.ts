// What the scripted model says. It follows from the prompt alone, so one chat never affects another.
import { type GenerateRequest, type MessageData, type Part, z } from 'genkit';
import { citiesIn, currenciesIn, reminderIn, transferIn } from './reading';
import { CLOUDS, CLOUDS_REASONING, HELP, OUTAGE, REPORT, SUMMARY, TIPS, TOUR } from './texts';

/** The fields of a tool's output that the script looks at. */
const OutputSchema = z
  .object({
    celsius: z.number(),
    time: z.string(),
    isAdded: z.boolean(),
    denied: z.boolean(),
    reference: z.string(),
    rate: z.number(),
    response: z.string(),
  })
  .partial()
  .catch({});

const say = (text: string): Part => ({ text });
const call = (name: string, input: object): Part => ({ toolRequest: { name, input } });
const textOf = (message: MessageData | undefined) => message?.content.map(({ text }) => text ?? '').join('') ?? '';

export function replyTo({ messages, tools = [] }: GenerateRequest): { content: Part[]; failsAfter?: boolean } {
  // Neither the researcher nor the summariser has tools, and only the summariser has instructions.
  if (tools.length === 0) {
    return { content: [say(messages[0]?.role === 'system' ? SUMMARY : REPORT)] };
  }

  // After a Stop or a failure, the chat server asks the model to go on, in a message that has no metadata.
  const asked = messages.findLastIndex(({ role, metadata }) => role === 'user' && metadata);
  const question = textOf(messages[asked]);
  const since = messages.slice(asked + 1);
  const cutShort = since.at(-1)?.role === 'user' ? since.at(-2) : undefined;
  if (/\boutage\b/i.test(question) && !cutShort) {
    return { content: [say(OUTAGE.before)], failsAfter: true };
  }

  const results = since.findLast(({ role }) => role === 'tool');
  const whole =
    nextOfTour(question, since) ?? (results ? afterTools(results, question) : answer(question, messages[asked]));
  return { content: cutShort ? restOf(whole, textOf(cutShort)) : whole };
}

/** A job of several steps, which leaves time to steer it. */
function nextOfTour(question: string, since: MessageData[]): Part[] | undefined {
  const city = TOUR[since.filter(({ role }) => role === 'tool').length];
  return /^plan a tour\b/i.test(question)
    ? [city ? call('getWeather', { city }) : say('That is the whole tour.')]
    : undefined;
}

function restOf(whole: Part[], said: string): Part[] {
  return whole
    .filter(({ reasoning }) => !reasoning)
    .map((part) => (part.text?.startsWith(said) ? say(part.text.slice(said.length)) : part));
}

function answer(question: string, message: MessageData | undefined): Part[] {
  if (/\bchart\b|\.csv" is attached/i.test(question)) {
    return [call('drawChart', {})];
  }
  // The chat server tells a model of each file by name, and gives it a text file as text.
  const { length } = message?.content.filter(({ text }) => text?.startsWith('[The file "')) ?? [];
  if (length > 0) {
    return [say(`I got ${length === 1 ? 'your file' : `${length} files`}. A real model would read it now.`)];
  }
  const topic = TOPICS.find(([pattern]) => pattern.test(question));
  return topic ? topic[1](question) : [say(HELP)];
}

const TOPICS: [pattern: RegExp, reply: (question: string) => Part[]][] = [
  [/^say /i, (question) => [say(question.slice('say '.length))]],
  [/^A reminder is due/, (question) => [say(`This is your reminder:${question.slice(question.indexOf(':') + 1)}`)]],
  [/\bremind me\b/i, aboutReminder],
  [/\boutage\b/i, () => [say(OUTAGE.before + OUTAGE.after)]],
  [/\b(send|pay|transfer)\b/i, aboutTransfer],
  [/\b(rate|exchange)\b|\b[a-z]{3} to [a-z]{3}\W*$/i, aboutRate],
  [/\bweather\b/i, aboutWeather],
  [/\bclouds\b/i, () => [{ reasoning: CLOUDS_REASONING }, say(CLOUDS)]],
  [/\btime\b/i, () => [call('getTimeZone', {})]],
  [/\b(card|abroad)\b/i, (query) => [call('searchHelp', { query })]],
  [/\bresearch\b/i, (task) => [call('delegate_to_researcher', { task })]],
  [/\btip\b/i, () => [say(TIPS[Math.floor(Math.random() * TIPS.length)] ?? '')]],
];

function aboutWeather(question: string): Part[] {
  const cities = citiesIn(question);
  return typeof cities === 'string'
    ? [say(cities)]
    : [say('Let me look.'), ...cities.map((city) => call('getWeather', { city }))];
}

function aboutReminder(question: string): Part[] {
  const reminder = reminderIn(question);
  return [typeof reminder === 'string' ? say(reminder) : call('remindMe', reminder)];
}

function aboutRate(question: string): Part[] {
  const currencies = currenciesIn(question);
  return [typeof currencies === 'string' ? say(currencies) : call('getExchangeRate', currencies)];
}

function aboutTransfer(question: string): Part[] {
  const transfer = transferIn(question);
  if (typeof transfer === 'string') {
    return [say(transfer)];
  }
  const isKnown = /^(savings|landlord)$/i.test(transfer.to);
  return isKnown
    ? [say('That needs your approval.'), call('transferMoney', transfer)]
    : [call('confirmPayee', { name: transfer.to })];
}

function afterTools({ content }: MessageData, question: string): Part[] {
  const raw = content.map(({ toolResponse }) => toolResponse?.output);
  const outputs = raw.map((output) => OutputSchema.parse(output));
  const { time, isAdded, denied, reference, rate, response } = outputs[0] ?? {};
  const transfer = transferIn(question);
  if (typeof raw[0] === 'string') {
    return [say(raw[0])];
  }
  if (outputs.every(({ celsius }) => celsius !== undefined)) {
    return [
      say(`It is ${new Intl.ListFormat('en').format(outputs.map(({ celsius }) => `**${celsius} °C**`))} right now.`),
    ];
  }
  if (time) {
    return [say(`It is **${time}** where you are.`)];
  }
  if (isAdded && typeof transfer !== 'string') {
    return [say('The payee is added.'), call('transferMoney', transfer)];
  }
  if (denied || isAdded === false) {
    return [say('Understood, nothing was sent.')];
  }
  if (reference) {
    return [say(`Done. The money is on its way, and your reference is \`${reference}\`.`)];
  }
  if (response) {
    return [say('In short: book a sleeper early, or share a couchette.')];
  }
  if (content[0]?.toolResponse?.name === 'transferMoney') {
    return [say('I have no receipt for that transfer. Its card says what is known of it.')];
  }
  return [say(rate ? `The rate is **${rate}**.` : 'That gave no result. Ask again if you like.')];
}
