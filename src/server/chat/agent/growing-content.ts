import { type BlockKind, isRequest, isServerToolDump, kindOf, signatureOf } from '../../../genkit/parts';
import type { Part } from '../../../genkit/protocol';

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
