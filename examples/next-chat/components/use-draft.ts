import type { FileUIPart } from 'ai';
import { del, get, set } from 'idb-keyval';
import { useEffect, useState } from 'react';
import { MESSAGE_BOX_ID } from './focus';
import { useKeptText } from './use-kept-text';

export interface Content {
  text: string;
  files: FileUIPart[];
}

export type Draft = ReturnType<typeof useDraft>;

const joined = (...texts: (string | null | undefined)[]) => texts.filter(Boolean).join('\n');

/** The message that is being written. It is kept through a reload: its files in IndexedDB, which has room for them. */
export function useDraft(chatId: string) {
  const key = `draft:${chatId}`;
  const [text, setText] = useKeptText(key);
  const [files, setFiles] = useState<FileUIPart[]>();

  useEffect(() => {
    // The box holds whatever was typed before the scripts had loaded.
    const typed = document.querySelector<HTMLTextAreaElement>(`#${MESSAGE_BOX_ID}`)?.value;
    const kept = sessionStorage.getItem(key);
    setText(typed === kept ? joined(kept) : joined(kept, typed));
    let isCurrent = true;
    get<FileUIPart[]>(key)
      .catch(() => undefined)
      .then((keptFiles = []) => isCurrent && setFiles((added = []) => [...keptFiles, ...added]));
    return () => {
      isCurrent = false;
    };
  }, [key, setText]);

  useEffect(() => {
    if (files) {
      (files.length > 0 ? set(key, files) : del(key)).catch(console.error);
    }
  }, [key, files]);

  const addFiles = (added: FileUIPart[]) => setFiles((earlier = []) => [...earlier, ...added]);
  function putBack(content: Content) {
    setText(joined(text, content.text));
    addFiles(content.files);
  }
  return { text, setText, files: files ?? [], setFiles, addFiles, putBack };
}
