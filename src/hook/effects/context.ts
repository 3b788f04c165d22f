import type { AbstractChat, UIMessage } from 'ai';
import type { GenkitChatTransportConfig } from '../../client/config';
import type { ChatStorage } from '../../client/storage';
import type { GenkitChatOptions } from '../options';
import type { Action } from '../state/reducer';
import type { State } from '../state/state';

/** The chat that an effect works for. Each field is read anew, since the app may replace its transport at any time. */
export interface Context {
  readonly chat: AbstractChat<UIMessage>;
  readonly options: GenkitChatOptions;
  readonly config: GenkitChatTransportConfig;
  readonly storage: ChatStorage;
  readonly state: State;
  /** Tells this page's own announcements from those of other tabs. */
  readonly tabId: string;
  dispatch(action: Action): void;
}
