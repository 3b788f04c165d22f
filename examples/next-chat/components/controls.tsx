import { type ComponentProps, useSyncExternalStore } from 'react';

const neverChanges = () => () => {};

/** Its buttons are disabled until the scripts have loaded, since a click before that would be lost. */
export function Controls({ disabled, ...props }: ComponentProps<'fieldset'>) {
  const isHydrated = useSyncExternalStore(
    neverChanges,
    () => true,
    () => false,
  );
  return <fieldset className="controls" role="none" disabled={disabled || !isHydrated} {...props} />;
}
