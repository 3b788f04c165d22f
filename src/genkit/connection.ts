import { whenAborted } from '../util/waiting';
import { connectionLost } from './errors';

/** One request of a turn. It is aborted with the turn, or once it has been silent for too long. */
export class Connection {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  private readonly abort = () => this.controller.abort();
  private heardAt = Date.now();
  private silenceTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly turnSignal: AbortSignal) {
    turnSignal.addEventListener('abort', this.abort);
    if (turnSignal.aborted) {
      this.abort();
    }
  }

  /** Waits for the response. An injected `fetch` may not watch the signal. */
  async open(request: Promise<Response>): Promise<Response> {
    const response = await Promise.race([request, whenAborted(this.signal)]);
    if (!response) {
      throw connectionLost();
    }
    this.noteLife();
    return response;
  }

  noteLife(): void {
    this.heardAt = Date.now();
  }

  /** One timer checks now and then, since setting a new one for each token would slow the stream. */
  allowSilence(ms: number): void {
    clearTimeout(this.silenceTimer);
    const left = this.heardAt + ms - Date.now();
    if (left > 0) {
      this.silenceTimer = setTimeout(() => this.allowSilence(ms), left);
    } else {
      this.abort();
    }
  }

  allowAnySilence(): void {
    clearTimeout(this.silenceTimer);
  }

  release(): void {
    this.allowAnySilence();
    this.turnSignal.removeEventListener('abort', this.abort);
  }
}
