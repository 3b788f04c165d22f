import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'genkit';
import type { GenkitUIMessage } from 'genkit-chat-transport';
import { ai } from './genkit';

export const stateSchema = z.object({
  /** What `getWeather` is doing, by city. */
  progress: z.record(z.object({ label: z.string(), percent: z.number() })),
});

export type ChatState = z.infer<typeof stateSchema>;
export type ChatMessage = GenkitUIMessage<typeof tools, ChatState>;

const SKIES = ['sunny', 'cloudy', 'rainy'] as const;
const PER_DOLLAR: Record<string, number> = { USD: 1, EUR: 0.92, GBP: 0.79, JPY: 151.4, CHF: 0.88 };

const getWeather = ai.defineTool(
  {
    name: 'getWeather',
    description: 'Gives the current weather in a city.',
    inputSchema: z.object({ city: z.string() }),
    outputSchema: z.object({ celsius: z.number(), sky: z.enum(SKIES), humidity: z.number(), windKmh: z.number() }),
  },
  async ({ city }) => {
    for (const [label, percent] of [
      ['Finding a station', 30],
      ['Reading its sensors', 75],
    ] as const) {
      ai.currentSession<ChatState>().updateCustom((state) => ({
        progress: { ...state?.progress, [city]: { label, percent } },
      }));
      await sleep(500);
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

const getTimeZone = ai.defineInterrupt({
  name: 'getTimeZone',
  description: "Reads the time zone and local time of the user's browser.",
  inputSchema: z.object({}),
  outputSchema: z.object({ timeZone: z.string(), time: z.string() }),
});

const userApproval = ai.defineInterrupt({
  name: 'userApproval',
  description: 'Asks the user a yes-or-no question.',
  inputSchema: z.object({ question: z.string() }),
  outputSchema: z.object({ approved: z.boolean() }),
});

const transferMoney = ai.defineTool(
  {
    name: 'transferMoney',
    description: 'Transfers dollars. The user is asked to approve each transfer.',
    inputSchema: z.object({ to: z.string(), dollars: z.number() }),
    outputSchema: z.object({ reference: z.string() }),
  },
  async (_transfer, { interrupt, resumed }) => {
    if (!(typeof resumed === 'object' && resumed.toolApproved)) {
      interrupt();
    }
    await sleep(400);
    return { reference: crypto.randomUUID().slice(0, 8).toUpperCase() };
  },
);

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

export const tools = { getWeather, getTimeZone, userApproval, transferMoney, getExchangeRate };
