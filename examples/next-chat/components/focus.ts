export const MESSAGE_BOX_ID = 'message-box';

/** For a button that goes away when it is pressed. On a touch screen the message box would bring up the keyboard. */
export function keepFocus(): void {
  const isTouch = matchMedia('(pointer: coarse)').matches;
  document.querySelector<HTMLElement>(isTouch ? '.log' : `#${MESSAGE_BOX_ID}`)?.focus({ preventScroll: true });
}
