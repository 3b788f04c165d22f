/**
 * A `fetch` on a network that a test can spoil, with no `online` event. `offline` cuts what is open, `lossy` lets
 * requests arrive and loses their replies, and `silent` neither delivers nor fails them.
 */
export class BadNetwork {
  bytes = 0;
  statuses = [];
  open = new Set();
  #mode = 'online';

  set mode(mode) {
    this.#mode = mode;
    for (const connection of mode === 'offline' ? this.open : []) {
      connection.abort(new TypeError('network error'));
    }
  }

  fetch = async (url, init) => {
    const mode = this.#mode;
    const connection = new AbortController();
    const { signal } = connection;
    const end = () => this.open.delete(connection);
    this.open.add(connection);
    signal.addEventListener('abort', end);
    init.signal?.addEventListener('abort', () => connection.abort());
    if (mode === 'offline' || init.signal?.aborted) {
      connection.abort(new TypeError('fetch failed'));
    } else if (mode === 'silent') {
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
    }

    const response = await fetch(url, { ...init, signal }).catch((error) => {
      end();
      throw error;
    });
    if (mode === 'lossy') {
      connection.abort(new TypeError('fetch failed'));
    }
    signal.throwIfAborted();
    this.statuses.push(response.status);
    const transform = (piece, controller) => {
      this.bytes += piece.length;
      controller.enqueue(piece);
    };
    if (!response.body) {
      end();
    }
    return new Response(response.body?.pipeThrough(new TransformStream({ transform, flush: end })), response);
  };
}
