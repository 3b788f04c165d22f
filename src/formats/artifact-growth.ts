// An artifact that has only grown travels as what it has gained, so a document costs its length and not the square.
import * as v from 'valibot';
import { type Artifact, PartSchema } from '../genkit/protocol';
import { isEqualJson } from '../util/json';
import { openObject } from '../util/schema';

/** `text` goes on the end of the last part, and `parts` after that. The other fields replace the earlier ones. */
export const GrowthSchema = openObject({ name: v.string(), text: v.string(), parts: v.array(PartSchema) });
type Growth = v.InferOutput<typeof GrowthSchema>;

/** Gives `undefined` if something was changed or taken away. */
export function findGrowth(before: Artifact, { name, parts, ...fields }: Artifact): Growth | undefined {
  const count = before.parts.length;
  const text = parts[count - 1]?.text?.slice(before.parts.at(-1)?.text?.length) ?? '';
  const growth = name === undefined ? undefined : { ...fields, name, text, parts: parts.slice(count) };
  return growth && isEqualJson(applyGrowth(before, growth).parts, parts) ? growth : undefined;
}

export function applyGrowth({ parts: earlier }: Artifact, { name, text, parts, ...fields }: Growth): Artifact {
  const grown = earlier.map((part, index) =>
    text && index === earlier.length - 1 ? { ...part, text: (part.text ?? '') + text } : part,
  );
  return { name, parts: [...grown, ...parts], ...fields };
}
