import type { FileStore } from '../../../formats/file-store';
import type { Caller } from '../caller';
import type { ErrorMask } from '../errors';

/** What the app's options mean for each turn. */
export interface Rules {
  errors: ErrorMask;
  heartbeatMs: number;
  keepsVersions: boolean;
  fileStore: FileStore | undefined;
  /** Unset if a client may send a file by any URL. */
  allowsUrl: ((url: string, caller: Caller) => unknown) | undefined;
}
