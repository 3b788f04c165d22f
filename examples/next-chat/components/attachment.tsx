import type { FileUIPart } from 'ai';
import { type ReactNode, useId } from 'react';
import { ROUTE } from '@/shared';
import { IconButton } from './icon-button';

/** No text may make the browser fetch an address, so only the chat's own files are shown or linked. */
function isOwn({ url }: FileUIPart): boolean {
  return url.startsWith('data:') || url.startsWith(`${ROUTE}/files/`);
}

export function Attachment({ file }: { file: FileUIPart }) {
  const id = useId();
  const name = file.filename ?? 'A picture';
  return isOwn(file) && /^image\/(png|jpeg|gif|webp|avif)$/.test(file.mediaType) ? (
    <>
      <button type="button" className="attachment" popoverTarget={id} title={`Open ${name}`}>
        <img src={file.url} alt={name} />
      </button>
      <div id={id} className="photo" popover="auto">
        <img src={file.url} alt={name} loading="lazy" />
        <FileChip file={file}>
          <IconButton icon="close" label="Close" popoverTarget={id} />
        </FileChip>
      </div>
    </>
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
