// What the server and the browser must agree on.

export const catalog = {
  weather: {
    title: 'Weather',
    intro: 'Ask about the weather anywhere.',
    prompts: [
      "What's the weather in Lisbon?",
      'Compare the weather in Oslo and Nairobi',
      'What time is it here?',
      'Tell me about clouds',
      'Simulate an outage',
    ],
  },
  banking: {
    title: 'Banking',
    intro: 'Move play money. Nothing is sent without your approval.',
    prompts: ['Send $250 to Savings', 'Pay $40 to Corner Bakery', 'What is the exchange rate from USD to EUR?'],
  },
};

export type AgentName = keyof typeof catalog;

export function isAgentName(name: string): name is AgentName {
  return Object.hasOwn(catalog, name);
}

export function isUuid(text: string): boolean {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(text);
}

export const needsApproval = ['transferMoney'];
