import type { UIMessageChunk } from 'ai';
import type { GenkitChatError } from '../genkit/errors';
import { createChunkStream } from '../translate/chunk-stream';
import { ignore } from '../util/waiting';
import type { GenkitChatTransportConfig } from './config';

/** A handler that throws must not replace the error that it was told of. */
export function reportError({ onError }: GenkitChatTransportConfig, error: GenkitChatError): void {
  (async () => onError?.(error))().catch(ignore);
}

/** The stream of a turn that failed before there was anything to send. */
export function failedStream(error: GenkitChatError): ReadableStream<UIMessageChunk> {
  const { stream, emit } = createChunkStream(ignore);
  emit({ type: 'start' });
  emit({ type: 'error', errorText: error.message });
  emit({ type: 'finish', finishReason: 'error' });
  return stream;
}
