import type { Post } from '../genkit/post';
import type { ServerKind } from '../turn/plan';
import { deferred } from '../util/waiting';
import { requestStop } from './chat-actions';

/** How far a turn's request has come, and what that means for stopping it. */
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

  settle(): void {
    this.storedOrEnded.resolve();
  }

  /** Gives false if there is no chat server to stop the turn. */
  async stop(url: string, post: Post, turn: { sessionId: string; requestId: string | undefined }): Promise<boolean> {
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
}
