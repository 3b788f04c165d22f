import type { FileUIPart } from 'ai';
import type { ReactNode } from 'react';
import { ROUTE } from '@/shared';

/** No text may make the browser fetch an address, so only the chat's own files are shown or linked. */
function isOwn({ url }: FileUIPart): boolean {
  return url.startsWith('data:') || url.startsWith(`${ROUTE}/files/`);
}

export function Attachment({ file }: { file: FileUIPart }) {
  return isOwn(file) && /^image\/(png|jpeg|gif|webp|avif)$/.test(file.mediaType) ? (
    <img className="attachment" src={file.url} alt={file.filename ?? 'A picture'} />
  ) : (
    <FileChip file={file} />
  );
}

export function FileChip({ file, children }: { file: FileUIPart; children?: ReactNode }) {
  const name = file.filename ?? 'A file';
  return isOwn(file) ? (
    <span className="chip">
      <a href={file.url} download={name}>
        {name}
      </a>
      {children}
    </span>
  ) : (
    <span className="muted">{name}</span>
  );
}
