import * as v from 'valibot';
import { isRecord } from './json';

/** An object that keeps the fields we do not know, so that what a newer server adds passes through. */
export function openObject<Entries extends v.ObjectEntries>(entries: Entries): v.ObjectSchema<Entries, undefined> {
  // Typed as closed: an index signature would let a misspelt field compile.
  return v.looseObject(entries) as unknown as v.ObjectSchema<Entries, undefined>;
}

/** A field that may be left out. Python and Go write `null` for that. */
export function maybe<Schema extends v.GenericSchema>(schema: Schema) {
  return v.optional(
    v.pipe(
      v.nullable(schema),
      v.transform((value) => value ?? undefined),
    ),
  );
}

/** A list without its damaged items. Anything but a list is an empty one. */
export function listOfValid<Schema extends v.GenericSchema>(schema: Schema) {
  return v.pipe(
    v.optional(v.unknown(), []),
    v.transform((items) => (Array.isArray(items) ? items.flatMap((item) => read(schema, item) ?? []) : [])),
  );
}

/** Any JSON object. Unlike `v.record`, it is passed on as it is. */
export const AnyObject = /* @__PURE__ */ v.custom<Record<string, unknown>>(isRecord, 'Expected an object');

/** The value as the schema reads it, or `undefined` if it does not fit. */
export function read<Schema extends v.GenericSchema>(
  schema: Schema,
  value: unknown,
): v.InferOutput<Schema> | undefined {
  const { success, output } = v.safeParse(schema, value);
  return success ? output : undefined;
}
