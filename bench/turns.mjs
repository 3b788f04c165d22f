// What a turn costs the server, beside the AI SDK with a table of messages.
import { apart, compare, heading, median, report } from './measure.mjs';

const ours = (name) => apart('./long-chat.mjs', name);
const onSdk = (name) => apart('./sdk-table.mjs', name);

heading('An everyday turn');
const sides = await compare("CPU time over the SDK's", await ours('everydayTurns'), await onSdk('everydayTurns'));
const both = (name, unit) => sides.map((rounds) => (median(rounds.map((round) => round[name])) / unit).toFixed(1));
report("kB of write-ahead log, ours and the SDK's", both('logBytes', 1000).join(' and '));
report('Statements', both('statements', 1).join(' and '));

heading('A turn with three rounds of tools, 1,000 turns in');
const [whole, sdk] = [await ours('lateTurn'), await onSdk('lateTurn')];
await compare('Over the Genkit agent alone', whole, await ours('lateTurnOfAgentAlone'), { rounds: 15 });
await compare('Over the SDK', whole, sdk, { rounds: 15 });
await compare('With summaries, over the SDK', await ours('lateTurnWithSummaries'), sdk, { rounds: 15 });
