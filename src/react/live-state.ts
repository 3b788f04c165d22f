/** A state that a framework can subscribe to. Each change gives a new object. */
export class LiveState<State extends object> {
  private readonly listeners = new Set<() => void>();

  constructor(private state: State) {}

  readonly get = (): State => this.state;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  update(fields: Partial<State>): void {
    const isChanged = Object.entries(fields).some(([key, value]) => Reflect.get(this.state, key) !== value);
    if (!isChanged) {
      return;
    }
    this.state = { ...this.state, ...fields };
    for (const listener of this.listeners) {
      listener();
    }
  }
}
