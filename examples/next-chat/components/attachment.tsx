import type { FileUIPart } from 'ai';

/** Only an image that came with the message is shown, so that no text makes the browser fetch an address. */
export function Attachment({ file }: { file: FileUIPart }) {
  const name = file.filename ?? 'A file';
  if (!file.url.startsWith('data:image/')) {
    return (
      <span className="chip">
        <span>{name}</span>
      </span>
    );
  }
  return <img className="attachment" src={file.url} alt={name} />;
}
