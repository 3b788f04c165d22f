// What a tool part has to remember for the server. See docs/formats.md before a change.
import type { ToolRequest } from '../genkit/protocol';

/** A made-up id is `call~<scope>~<count>~<ref>`. It ends in the server's own ref, if there is one. */
const MADE_UP_ID = /^call~.*?~\d+~(.*)$/s;

/** Hands out tool call ids that are not in `taken`: the ref where it is free, otherwise a made-up one. */
export function createCallIds(scope: string, taken: Set<string>): (ref: string | undefined) => string {
  const nextCounts = new Map<string, number>();
  return (ref = '') => {
    let id = ref;
    while (!id || taken.has(id)) {
      const count = nextCounts.get(ref) ?? 0;
      nextCounts.set(ref, count + 1);
      id = `call~${scope}~${count}~${ref}`;
    }
    taken.add(id);
    return id;
  };
}

export function refOfCallId(id: string): string | undefined {
  return (MADE_UP_ID.exec(id)?.[1] ?? id) || undefined;
}

/** `callProviderMetadata.genkitChat`: what the server's request had that the part does not show. */
type CallNote = {
  /** A ref that came after the id was chosen, as with Go's Gemini plugin. */
  ref?: string;
  /** The input, where the part shows `{}` in its place. */
  noInput?: 'absent' | 'null';
};

export function noteOn(id: string, { ref, input }: Pick<ToolRequest, 'ref' | 'input'>): CallNote | undefined {
  const note: CallNote = {};
  if (ref && ref !== refOfCallId(id)) {
    note.ref = ref;
  }
  if (input === undefined || input === null) {
    note.noInput = input === null ? 'null' : 'absent';
  }
  return Object.keys(note).length > 0 ? note : undefined;
}
