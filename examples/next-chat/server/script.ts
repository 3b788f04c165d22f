import { type GenerateRequest, GenkitError, type MessageData, type Part, z } from 'genkit';

const CLOUDS = `## Three clouds to know

A cloud forms when rising air cools until its water vapour condenses. Its **height** and **shape** tell you what comes next.

| Cloud | Looks like | What to expect |
| --- | --- | --- |
| Cirrus | Thin streaks, very high | A change within a day or two |
| Cumulus | Cotton heaps with flat bases | Fair weather, unless they tower |
| Stratus | One grey sheet | Drizzle and little sun |

To read the sky:

1. Look at the lowest layer first.
2. Note which way it moves.
3. Look again in an hour, since clouds that thicken and sink bring rain.`;

/** The fields of a tool's output that the script looks at. */
const outputSchema = z
  .object({
    userMessage: z.string(),
    celsius: z.number(),
    time: z.string(),
    approved: z.boolean(),
    denied: z.boolean(),
    reason: z.string(),
    reference: z.string(),
    rate: z.number(),
  })
  .partial()
  .catch({});

const say = (text: string): Part => ({ text });
const call = (name: string, input: object): Part => ({ toolRequest: { name, input } });
const outputsOf = ({ content }: MessageData) =>
  content.flatMap(({ toolResponse }) => (toolResponse ? outputSchema.parse(toolResponse.output) : []));

/** What the user typed in this message. Text typed past an open call comes inside that call's response. */
function typedIn(message: MessageData): string | undefined {
  if (message.role === 'user') {
    return message.content.at(-1)?.text;
  }
  return outputsOf(message)
    .find(({ userMessage }) => userMessage)
    ?.userMessage?.split('\n\n')
    .at(-1);
}

export function replyTo({ messages, tools }: GenerateRequest): Part[] {
  const last = messages.at(-1);
  const question = messages.map(typedIn).findLast(Boolean) ?? '';
  if (last && !typedIn(last)) {
    return afterTools(outputsOf(last), question);
  }
  return tools?.some(({ name }) => name === 'getWeather') ? aboutWeather(question) : aboutMoney(question);
}

let isOutageNext = true;

function aboutWeather(question: string): Part[] {
  if (/outage/i.test(question)) {
    isOutageNext = !isOutageNext;
    if (!isOutageNext) {
      throw new GenkitError({ status: 'UNAVAILABLE', message: 'The model is overloaded.' });
    }
    return [say('Back again. The retry went through.')];
  }
  if (/clouds/i.test(question)) {
    return [say(CLOUDS)];
  }
  if (/\btime\b/i.test(question)) {
    return [call('getTimeZone', {})];
  }
  const cities = /\b(?:in|for) ([^?.!]+)/i
    .exec(question)?.[1]
    ?.split(/,| and /)
    .slice(0, 4);
  if (!cities) {
    return [say('Name a city, as in *weather in Lisbon*. I can also tell you the time, or about clouds.')];
  }
  return [say('Let me look.'), ...cities.map((city) => call('getWeather', { city: city.trim() }))];
}

function transferIn(question: string) {
  const [, amount, to] = /(\d[\d,]*(?:\.\d+)?).*?\bto (?:my )?([^?.!]+)/i.exec(question) ?? [];
  return amount && to ? { to: to.trim(), dollars: Number(amount.replaceAll(',', '')) } : undefined;
}

function aboutMoney(question: string): Part[] {
  if (/\b(rate|exchange)\b/i.test(question)) {
    const [from = 'USD', to = from === 'EUR' ? 'USD' : 'EUR'] = question.match(/\b[A-Z]{3}\b/g) ?? [];
    return [call('getExchangeRate', { from, to })];
  }
  const transfer = transferIn(question);
  if (!transfer) {
    return [say('I can *send $250 to Savings*, or get an *exchange rate*.')];
  }
  if (/^(savings|landlord)$/i.test(transfer.to)) {
    return [say('That needs your approval.'), call('transferMoney', transfer)];
  }
  return [call('userApproval', { question: `Add ${transfer.to} as a new payee?` })];
}

function afterTools(outputs: z.infer<typeof outputSchema>[], question: string): Part[] {
  const { celsius, time, approved, denied, reason, reference, rate } = outputs[0] ?? {};
  const transfer = transferIn(question);
  if (celsius !== undefined) {
    return [say(`It is ${outputs.map((output) => `**${output.celsius} °C**`).join(' and ')} right now.`)];
  }
  if (time) {
    return [say(`It is **${time}** where you are.`)];
  }
  if (approved && transfer) {
    return [say('The payee is added.'), call('transferMoney', transfer)];
  }
  if (denied || approved === false) {
    return [say(`Understood, nothing was sent.${reason ? ` You said: “${reason}”` : ''}`)];
  }
  if (reference) {
    return [say(`Done. The money is on its way, and your reference is \`${reference}\`.`)];
  }
  return [say(rate ? `The rate is **${rate}**.` : 'I could not get that.')];
}
