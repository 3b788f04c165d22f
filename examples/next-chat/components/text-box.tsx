import type { ComponentProps } from 'react';

/** Enter submits its form, and Shift+Enter breaks the line. */
export function TextBox({ onEscape, ...props }: ComponentProps<'textarea'> & { onEscape: () => void }) {
  return (
    <textarea
      {...props}
      // biome-ignore lint/a11y/noAutofocus: typing is what the page, or the Edit button, is for
      autoFocus
      rows={1}
      onKeyDown={(event) => {
        if (event.nativeEvent.isComposing) {
          return;
        }
        if (event.key === 'Escape') {
          onEscape();
        }
        if (event.key !== 'Enter' || event.shiftKey) {
          return;
        }
        event.preventDefault();
        event.currentTarget.form?.requestSubmit();
      }}
    />
  );
}
