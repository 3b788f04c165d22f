import { withStamp } from '../../formats/stamp';
import { type BlockKind, isRequest, isServerToolDump, kindOf, signatureOf } from '../../genkit/parts';
import type { Part } from '../../genkit/protocol';

/** The content of a message, put together from its streamed parts. */
export class GrowingContent {
  readonly parts: Part[] = [];
  private readonly positionsByRef = new Map<string | undefined, number>();

  add(part: Part): void {
    const kind = kindOf(part);
    const last = this.parts.at(-1);
    if (isRequest(part)) {
      const position = this.positionsByRef.get(part.toolRequest.ref) ?? this.parts.length;
      this.positionsByRef.set(part.toolRequest.ref, position);
      this.parts[position] = part;
    } else if (kind !== 'text' && kind !== 'reasoning') {
      if (kind) {
        this.parts.push(part);
      }
    } else if (last && !part.metadata && goesOn(last, kind)) {
      last[kind] += part[kind] ?? '';
    } else if (part[kind] || part.metadata) {
      this.parts.push({ ...part });
    }
  }
}

function goesOn(last: Part, kind: BlockKind): boolean {
  return kindOf(last) === kind && !signatureOf(last) && !isServerToolDump(last);
}

/** Neighbouring parts of text, or of reasoning. Any other part is a run of its own, without `text`. */
interface PartRun {
  parts: Part[];
  kind: string | undefined;
  text: string | undefined;
}

/**
 * What was shown, in the provider's own final parts wherever those say the same. Only they have the signatures that
 * it wants back, but plugins also drop or garble what they streamed.
 */
export function withFinalParts(shown: Part[], final: Part[]): Part[] {
  const unused = new Set(splitIntoRuns(final).filter(({ text }) => text !== undefined));
  const shownRuns = splitIntoRuns(shown).filter(({ text }) => text !== '');
  const content = shownRuns.flatMap((run) => {
    const same =
      run.text === undefined ? undefined : [...unused].find(({ kind, text }) => kind === run.kind && text === run.text);
    if (same) {
      unused.delete(same);
    }
    return (same ?? run).parts;
  });

  const showsReasoning = shownRuns.some(({ kind }) => kind === 'reasoning');
  const unshown = [...unused].filter(({ kind, text }) => text === '' || (kind === 'reasoning' && !showsReasoning));
  return [...unshown.flatMap(({ parts }) => parts.map((part) => withStamp(part, { isUnshown: true }))), ...content];
}

export function isStartOf(shown: Part[], final: Part[]): boolean {
  const joined = (parts: Part[], kind: 'text' | 'reasoning') => parts.map((part) => part[kind] ?? '').join('');
  const others = (parts: Part[]) =>
    parts.flatMap(
      ({ metadata: _, ...part }) =>
        part.toolRequest?.name ?? (kindOf(part) === 'attachment' ? JSON.stringify(part) : []),
    );
  const finalOthers = others(final);
  return (
    joined(final, 'text').startsWith(joined(shown, 'text')) &&
    joined(final, 'reasoning').startsWith(joined(shown, 'reasoning')) &&
    others(shown).every((other, index) => other === finalOthers[index])
  );
}

function splitIntoRuns(parts: Part[]): PartRun[] {
  const runs: PartRun[] = [];
  for (const part of parts) {
    const kind = kindOf(part);
    const text = part.text ?? part.reasoning;
    const last = runs.at(-1);
    if (text === '' && !part.metadata) {
      continue;
    }
    if (last && text !== undefined && last.kind === kind) {
      last.parts.push(part);
      last.text += text;
    } else {
      runs.push({ parts: [part], kind, text });
    }
  }
  return runs;
}
