/** A file of a chat. */
export interface StoredFile {
  bytes: Uint8Array;
  /** As its sender gave it, so it may be any text. */
  mediaType: string;
  /** The name that it was first sent under, if it had one. */
  filename?: string | undefined;
}

/**
 * Where the chat server keeps files. It has checked who may use a chat before it calls any of these. `fileId` follows
 * from the content, and holds only letters, digits, `-` and `_`. `chatId` may be any text.
 */
export interface FileStore {
  /** Stores a file. It may be given the same one again. */
  put(chatId: string, fileId: string, file: StoredFile): Promise<void>;
  /** Gives `undefined` if there is no such file. */
  get(chatId: string, fileId: string): Promise<StoredFile | undefined>;
  /** Removes all the files of a chat. */
  deleteAll(chatId: string): Promise<void>;
}
