// The agent's custom state and artifacts, as the screen follows them.

import type { Artifact } from '../../genkit/protocol';
import type { LoadedChat } from '../../history/genkit-ui-message';
import { isEqualJson } from '../../util/json';

type AgentState = Pick<LoadedChat, 'custom' | 'artifacts'>;

/** What a streamed data part changes, if anything. */
export function changeByPart(
  { artifacts }: AgentState,
  { type, data }: { type: string; data: unknown },
): Partial<AgentState> | undefined {
  if (type === 'data-custom') {
    return { custom: data };
  }
  // That is the data which the transport gives this part.
  return type === 'data-artifact' ? { artifacts: withArtifact(artifacts, data as Artifact) } : undefined;
}

/** Keeps the objects that are on the screen where nothing has changed, so that no effect of the app runs again. */
export function keepingEqual(shown: AgentState, { custom, artifacts = [] }: Partial<AgentState>): AgentState {
  return {
    custom: isEqualJson(shown.custom, custom) ? shown.custom : custom,
    artifacts: isEqualJson(shown.artifacts, artifacts) ? shown.artifacts : artifacts,
  };
}

/** An artifact replaces the one of its name. A replay brings the nameless ones again. */
function withArtifact(artifacts: Artifact[], added: Artifact): Artifact[] {
  const isSame = (artifact: Artifact) => (added.name ? artifact.name === added.name : isEqualJson(artifact, added));
  return artifacts.some(isSame)
    ? artifacts.map((artifact) => (isSame(artifact) ? added : artifact))
    : [...artifacts, added];
}
