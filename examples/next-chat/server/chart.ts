import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { UserFacingError, z } from 'genkit';
import type { GenkitUIMessage } from 'genkit-chat-transport';
import Papa from 'papaparse';
import type { Chart } from '@/shared';
import { chats } from './chats';
import { ai } from './genkit';

type WithChart = GenkitUIMessage<Record<never, never>, unknown, { chart: Chart }>;

const MAX_BARS = 20;

/** The model gets only a note of a CSV file, and only a sentence from this tool. The rest goes straight to the screen. */
export const drawChart = ai.defineTool(
  {
    name: 'drawChart',
    description: 'Adds up the last column of the latest CSV file by its first, and shows a chart and a download.',
    inputSchema: z.object({}),
    outputSchema: z.string(),
    metadata: { idempotent: true },
  },
  async (): Promise<string> => {
    const { toolCallId, files } = chats.currentCall();
    const file = (await files()).findLast(({ filename }) => /\.csv$/i.test(filename));
    if (!file) {
      throw new UserFacingError('NOT_FOUND', 'Attach a CSV file first.');
    }
    const [head = [], ...rows] = readRows(await file.bytes());
    const totals = addUp(rows);
    const title = `${head.at(-1)} by ${head[0]}${totals.length > MAX_BARS ? `, the largest ${MAX_BARS}` : ''}`;
    chats.write<WithChart>({ type: 'data-chart', id: toolCallId, data: { title, bars: totals.slice(0, MAX_BARS) } });

    const json = Buffer.from(JSON.stringify(Object.fromEntries(totals), null, 2)).toString('base64');
    const mediaType = 'application/json';
    chats.write({ type: 'file', mediaType, filename: 'totals.json', url: `data:${mediaType};base64,${json}` });
    return `The chart shows ${rows.length} rows of ${file.filename}. The largest total is that of ${totals[0]?.[0]}.`;
  },
);

function readRows(bytes: Uint8Array): string[][] {
  try {
    const text = new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
    return Papa.parse<string[]>(text, { skipEmptyLines: 'greedy', transform: (cell) => cell.trim() }).data;
  } catch {
    throw new UserFacingError('INVALID_ARGUMENT', 'The file cannot be read. Save it as UTF-8.');
  }
}

/** Largest first. */
function addUp(rows: string[][]): [label: string, total: number][] {
  const totals = new Map<string, number>();
  for (const [label = '', ...cells] of rows) {
    const cell = cells.at(-1) ?? '';
    if (!/^-?\d+(\.\d+)?$/.test(cell)) {
      throw new UserFacingError('INVALID_ARGUMENT', `The row of ${label} ends in "${cell}", and no number like 12.5.`);
    }
    totals.set(label, Number(((totals.get(label) ?? 0) + Number(cell)).toPrecision(15)));
  }
  if (totals.size === 0) {
    throw new UserFacingError('INVALID_ARGUMENT', 'The file has no rows below its heading.');
  }
  return [...totals].sort(([, a], [, b]) => b - a);
}
