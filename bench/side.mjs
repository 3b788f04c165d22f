// One side of a comparison. It sets up the work that its arguments name, and does a round of it for each message.
import { timed } from './measure.mjs';

const [module, name, ...args] = JSON.parse(process.argv[2]);
const work = await (await import(module))[name](...args);
process.on('message', async () => process.send(await timed(work)));
process.send('ready');
