import type { GenkitChatError } from '../genkit/errors';
import type { Post } from '../genkit/post';
import { deferred, ignore, within } from '../util/waiting';
import { requestStop } from './chat-actions';
import type { ServerKind } from './plan';

/** How long a connection stays open, after an abort, to learn whether a server that has not answered can be stopped. */
const STOP_PATIENCE_MS = 2000;

type TurnIds = Parameters<typeof requestStop>[2];

/** How far a turn's request has come, and what that means for stopping it or sending it again. */
export class Delivery {
  stage: 'unsent' | 'sent' | 'accepted' = 'unsent';
  /** Unknown until an answer on the screen, or the response's headers, tell. */
  isChatServer: boolean | undefined;
  private readonly storedOrEnded = deferred();

  constructor(server: ServerKind | undefined) {
    this.isChatServer = server && server === 'chat-server';
  }

  /** Whether closing the connection might leave a turn running that could be stopped. */
  get mayBeStoppable(): boolean {
    return this.stage !== 'unsent' && this.isChatServer !== false;
  }

  /** What may have become of a request that failed before the server's last word. */
  afterFailure({ httpStatus }: GenkitChatError): { mayHaveArrived: boolean; mayHaveRun: boolean } {
    // A gateway that gives up may have passed the request on.
    const isLostAtGateway = httpStatus === 502 || httpStatus === 504;
    return {
      mayHaveArrived: this.stage === 'sent' && (httpStatus === undefined || isLostAtGateway),
      // The chat server runs an approved tool at most once, however often it is asked.
      mayHaveRun: this.stage === 'accepted' || (isLostAtGateway && !this.isChatServer),
    };
  }

  settle(): void {
    this.storedOrEnded.resolve();
  }

  /** Gives false if there is no chat server to stop the turn. */
  async stop(url: string, post: Post, turn: TurnIds): Promise<boolean> {
    if (this.stage === 'accepted' && !this.isChatServer) {
      return false;
    }
    const reply = await requestStop(url, post, turn);
    if (reply === 'not-found') {
      // The Stop has overtaken its turn, or the turn waits on another instance.
      await this.storedOrEnded.promise;
      await requestStop(url, post, turn);
    }
    return reply !== 'no-chat-server';
  }

  /** The same once the screen is done with the turn, so there is nobody to tell of a failure. */
  async stopUnseen(url: string, post: Post, turn: TurnIds): Promise<void> {
    const stopping = this.stop(url, post, turn).catch(ignore);
    await within(STOP_PATIENCE_MS, stopping);
    if (this.isChatServer) {
      await stopping;
    }
  }
}
