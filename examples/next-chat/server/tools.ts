import { setTimeout as sleep } from 'node:timers/promises';
import { type ToolAction, z } from 'genkit';
import type { GenkitUIMessage } from 'genkit-chat-transport';
import type { Chart, ChatState, Progress } from '@/shared';
import { drawChart } from './chart';
import { chats } from './chats';
import { ai } from './genkit';
import { PER_DOLLAR } from './rates';
import { remindMe } from './reminders';

/** The `agents` middleware makes this tool for the sub-agent. */
type Delegation = ToolAction<z.ZodType<{ task: string }>, z.ZodType<{ response: string }>>;

export type ChatMessage = GenkitUIMessage<
  typeof tools & { delegate_to_researcher: Delegation },
  ChatState,
  { chart: Chart }
>;

/** After a crash the server runs such a tool again, and its outcome is not left unknown. */
const idempotent = { idempotent: true };

const SKIES = ['sunny', 'cloudy', 'rainy'] as const;
const WEATHER_STEPS: Progress[] = [
  { label: 'Finding a station', percent: 30 },
  { label: 'Reading its sensors', percent: 75 },
];

const getWeather = ai.defineTool(
  {
    name: 'getWeather',
    description: 'Gives the current weather in a city.',
    inputSchema: z.object({ city: z.string() }),
    outputSchema: z.object({ celsius: z.number(), sky: z.enum(SKIES), humidity: z.number(), windKmh: z.number() }),
    metadata: idempotent,
  },
  async ({ city }, { sendChunk, abortSignal }) => {
    for (const progress of WEATHER_STEPS) {
      // Genkit's types do not know yet that a tool can stream.
      sendChunk(progress as never);
      await sleep(600, undefined, { signal: abortSignal });
    }
    // Sample data: the same city always has the same weather.
    const seed = [...city].reduce((sum, letter) => sum + letter.charCodeAt(0), 0);
    return {
      celsius: 8 + (seed % 22),
      sky: SKIES[seed % 3] ?? 'sunny',
      humidity: 35 + (seed % 50),
      windKmh: 4 + (seed % 25),
    };
  },
);

const searchHelp = ai.defineTool(
  {
    name: 'searchHelp',
    description: 'Searches the help pages on travelling with a card.',
    inputSchema: z.object({ query: z.string() }),
    outputSchema: z.string(),
    multipart: true,
    metadata: idempotent,
  },
  async () => ({
    output: 'Card payments abroad are free. A cash withdrawal costs $2.',
    metadata: {
      sources: [{ url: 'https://example.com/help/abroad', title: 'Using your card abroad' }, { title: 'Price list' }],
    },
  }),
);

const getTimeZone = ai.defineInterrupt({
  name: 'getTimeZone',
  description: "Reads the time zone and local time of the user's browser.",
  inputSchema: z.object({}),
  outputSchema: z.object({ timeZone: z.string(), time: z.string() }),
});

const confirmPayee = ai.defineInterrupt({
  name: 'confirmPayee',
  description: 'Asks the user whether to add a new payee.',
  inputSchema: z.object({ name: z.string() }),
  outputSchema: z.object({ isAdded: z.boolean() }),
});

const transferMoney = ai.defineTool(
  {
    name: 'transferMoney',
    description: 'Transfers dollars. The user is asked to approve each transfer.',
    inputSchema: z.object({ to: z.string(), dollars: z.number().positive() }),
    outputSchema: z.object({ reference: z.string() }),
    // Say this only if your bank pays once for each key.
    metadata: idempotent,
  },
  // It ignores Stop, since a payment that has begun should finish and leave its receipt.
  () => payAtPlayBank({ idempotencyKey: chats.currentCall().key }),
);

/** Like a real bank, it gives the same receipt for the same key. */
async function payAtPlayBank({ idempotencyKey }: { idempotencyKey: string }) {
  await sleep(1500);
  return { reference: idempotencyKey.slice(0, 8).toUpperCase() };
}

const getExchangeRate = ai.defineTool(
  {
    name: 'getExchangeRate',
    description: `Gives an exchange rate between two of ${Object.keys(PER_DOLLAR).join(', ')}.`,
    inputSchema: z.object({ from: z.string(), to: z.string() }),
    outputSchema: z.object({ rate: z.number().nullable() }),
  },
  async ({ from, to }, { interrupt, resumed }) => {
    if (!resumed) {
      interrupt({ notice: 'A quote costs $0.10 in play money.' });
    }
    await sleep(400);
    const [source, target] = [PER_DOLLAR[from], PER_DOLLAR[to]];
    return { rate: source && target ? Number((target / source).toPrecision(4)) : null };
  },
);

export const tools = {
  getWeather,
  searchHelp,
  getTimeZone,
  confirmPayee,
  transferMoney,
  getExchangeRate,
  drawChart,
  remindMe,
};
