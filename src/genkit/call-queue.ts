/** What Genkit knows a tool call by. Providers leave the ref out, add it late, or use it again. */
export interface CallIdentity {
  name: string;
  ref?: string;
}

export function keyOfCall({ name, ref }: CallIdentity): string {
  return JSON.stringify([name, ref || '']);
}

/** Tool calls, oldest first, indexed so that pairing thousands of them with their results takes linear time. */
export class CallQueue<Call> {
  private readonly identities = new Map<Call, CallIdentity>();
  private readonly groups = new Map<string, Set<Call>>();

  get calls(): Call[] {
    return [...this.identities.keys()];
  }

  add(call: Call, { name, ref }: CallIdentity): void {
    this.identities.set(call, { name, ref });
    for (const key of toGroupKeys({ name, ref })) {
      this.groups.set(key, (this.groups.get(key) ?? new Set()).add(call));
    }
  }

  delete(call: Call): void {
    const identity = this.identities.get(call);
    this.identities.delete(call);
    for (const key of identity ? toGroupKeys(identity) : []) {
      this.groups.get(key)?.delete(call);
    }
  }

  /** The oldest call with this name and ref. Failing that, the oldest of this name where one side has no ref. */
  find({ name, ref }: CallIdentity): Call | undefined {
    const looseKey = ref ? keyOfCall({ name }) : JSON.stringify(name);
    return this.oldestIn(keyOfCall({ name, ref })) ?? this.oldestIn(looseKey);
  }

  /** Finds a call and removes it. */
  take(identity: CallIdentity): Call | undefined {
    const call = this.find(identity);
    if (call !== undefined) {
      this.delete(call);
    }
    return call;
  }

  private oldestIn(key: string): Call | undefined {
    return this.groups.get(key)?.values().next().value;
  }
}

/** A call is filed under its name, and under its name and ref. */
function toGroupKeys(identity: CallIdentity): string[] {
  return [JSON.stringify(identity.name), keyOfCall(identity)];
}

export function queueCalls<Call>(calls: Call[], identityOf: (call: Call) => CallIdentity): CallQueue<Call> {
  const queue = new CallQueue<Call>();
  for (const call of calls) {
    queue.add(call, identityOf(call));
  }
  return queue;
}
