// The agent's custom state and artifacts, as the screen follows them.
import type { UIMessage } from 'ai';
import type { Artifact } from '../genkit/protocol';
import { stateOf } from '../history/client-state';
import type { CustomStateOf, LoadedChat } from '../history/genkit-ui-message';
import { isEqualJson } from '../util/json';

type AgentState<UI_MESSAGE extends UIMessage> = Omit<LoadedChat<UI_MESSAGE>, 'messages'>;

/** What a streamed data part changes. The casts name the data that the transport gives these two parts. */
export function changeByPart<UI_MESSAGE extends UIMessage>(
  { artifacts }: AgentState<UI_MESSAGE>,
  { type, data }: { type: string; data: unknown },
): Partial<AgentState<UI_MESSAGE>> {
  if (type === 'data-custom') {
    return { custom: data as CustomStateOf<UI_MESSAGE> };
  }
  return type === 'data-artifact' ? { artifacts: withArtifact(artifacts, data as Artifact) } : {};
}

/** An agent without a store keeps its state in the answers. The app vouches for its type. */
export function stateInAnswers<UI_MESSAGE extends UIMessage>(messages: UI_MESSAGE[]): AgentState<UI_MESSAGE> {
  const { custom, artifacts = [] } = stateOf(messages);
  return { custom: custom as CustomStateOf<UI_MESSAGE> | undefined, artifacts };
}

/** Keeps the objects that are on the screen where nothing has changed, so that no effect of the app runs again. */
export function keepingEqual<UI_MESSAGE extends UIMessage>(
  shown: AgentState<UI_MESSAGE>,
  { custom, artifacts }: AgentState<UI_MESSAGE>,
): AgentState<UI_MESSAGE> {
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
