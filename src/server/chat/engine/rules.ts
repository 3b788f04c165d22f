import type { ChatCatalog } from '../../../formats/chat-catalog';
import type { FileStore } from '../../../formats/file-store';
import type { ErrorMask } from '../errors';
import type { ChatServerOptions, RecoveryOptions } from '../options';

/** What the app's options mean for each turn. */
export interface Rules extends Pick<ChatServerOptions, 'allowFileUrl' | 'access' | 'onTurnStart' | 'onTurnEnd'> {
  errors: ErrorMask;
  heartbeatMs: number;
  keepsVersions: boolean;
  files?: FileStore;
  catalog: ChatCatalog | undefined;
  recovery: (RecoveryOptions & { maxAttempts: number }) | undefined;
}
