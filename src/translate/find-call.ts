interface Identity {
  name: string;
  ref?: string;
}

/** The oldest call with this name and ref; failing that, the oldest of this name where one side has no ref. */
export function findCall<Call extends Identity>(calls: Call[], { name, ref }: Identity): Call | undefined {
  const named = calls.filter((call) => call.name === name);
  return named.find((call) => (call.ref || '') === (ref || '')) ?? named.find((call) => !call.ref || !ref);
}
