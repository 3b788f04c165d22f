// A made-up id is `call~<scope>~<count>~<ref>`. It ends in the server's own ref, if there is one.
const MADE_UP = /^call~.*?~\d+~(.*)$/s;

/** Hands out tool call ids that are not in `taken`: the ref where it is free, otherwise a made-up one. */
export function createCallIds(scope: string, taken: Set<string>): (ref: string | undefined) => string {
  return (ref) => {
    let count = 0;
    let id = ref;
    while (!id || taken.has(id)) id = `call~${scope}~${count++}~${ref ?? ''}`;
    taken.add(id);
    return id;
  };
}

export function refOfCallId(id: string): string | undefined {
  return (MADE_UP.exec(id)?.[1] ?? id) || undefined;
}
