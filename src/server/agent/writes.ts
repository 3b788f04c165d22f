// What `chats.write` takes.

import type { UIMessage, UIMessageChunk } from 'ai';
import * as v from 'valibot';
import { AnyObject } from '../../util/schema';
import { isDataUrl } from '../data-url';
import { toStorable, validate } from '../request-body';

type OwnDataName = 'custom' | 'artifact' | 'genkit';

type DataPartIn<Data> = {
  [Name in Exclude<keyof Data & string, OwnDataName>]: {
    type: `data-${Name}`;
    /** A later write with the same type and id replaces this one in its place. */
    id?: string;
    data: Data[Name];
    /** True if it is only for `onData`, and no part of the answer. */
    transient?: boolean;
  };
}[Exclude<keyof Data & string, OwnDataName>];

/** What `chats.write` takes for a message of this type. */
export type WritablePart<UI_MESSAGE extends UIMessage = UIMessage<Record<string, unknown>>> =
  | (UI_MESSAGE extends UIMessage<unknown, infer Data> ? DataPartIn<Data> : never)
  | { type: 'file'; url: string; mediaType: string; filename?: string }
  | Extract<UIMessageChunk, { type: 'source-url' | 'source-document' }>
  | {
      type: 'message-metadata';
      messageMetadata: Omit<NonNullable<UI_MESSAGE['metadata']>, 'genkit'> & { genkit?: never };
    };

const Text = v.optional(v.string());
const ProviderMetadataSchema = v.optional(v.record(v.string(), AnyObject));
const isNoScript = (url: string) => !URL.canParse(url) || new URL(url).protocol !== 'javascript:';
const UrlSchema = v.pipe(
  v.string(),
  v.check((url) => isDataUrl(url) || isNoScript(url), 'Expected no script'),
);

/** The parts that are the same in a message and in a chunk. */
export const PLAIN_PARTS = [
  v.object({
    type: v.literal('file'),
    url: UrlSchema,
    mediaType: v.string(),
    filename: Text,
    providerMetadata: ProviderMetadataSchema,
  }),
  v.object({
    type: v.literal('source-url'),
    sourceId: v.string(),
    url: UrlSchema,
    title: Text,
    providerMetadata: ProviderMetadataSchema,
  }),
  v.object({
    type: v.literal('source-document'),
    ...{ sourceId: v.string(), mediaType: v.string(), title: v.string() },
    ...{ filename: Text, providerMetadata: ProviderMetadataSchema },
  }),
] as const;

const WritableSchema = v.variant(
  'type',
  [
    ...PLAIN_PARTS,
    v.object({ type: v.literal('message-metadata'), messageMetadata: AnyObject }),
    v.object({
      type: v.pipe(v.string(), v.regex(/^data-(?!(custom|artifact|genkit)$)./s)),
      id: Text,
      data: v.optional(v.unknown(), null),
      transient: v.optional(v.boolean()),
    }),
  ],
  'Expected file, source-url, source-document, message-metadata or data-<name>, but not data-custom, data-artifact or data-genkit',
);

/** Throws on a part that cannot be shown or stored. */
export function toWrittenChunk(given: unknown): UIMessageChunk {
  const part = validate(WritableSchema, toStorable(given, 'The part'));
  if ('messageMetadata' in part) {
    const { genkit: _, ...messageMetadata } = part.messageMetadata;
    return { ...part, messageMetadata };
  }
  const { transient, ...chunk } = { transient: false, ...part };
  // A fork of the chat has only the part to go by.
  const mark = chunk.type === 'file' && { providerMetadata: { genkit: { isWritten: true } } };
  // The schema has checked what the SDK's type asks.
  return { ...chunk, ...mark, ...(transient && { transient }) } as UIMessageChunk;
}
