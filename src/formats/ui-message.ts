import type { UIMessage, UIMessageChunk } from 'ai';
import * as v from 'valibot';
import { openObject } from '../util/schema';

const MessageShape = openObject({ id: v.string(), parts: v.array(openObject({ type: v.string() })) });
const ChunkShape = openObject({ type: v.string() });

// The SDK defines these two. They are checked only as far as we rely on them.
export const UIMessageSchema = v.custom<UIMessage>((value) => v.is(MessageShape, value), 'Expected a UI message');
export const UIChunkSchema = v.custom<UIMessageChunk>((value) => v.is(ChunkShape, value));
