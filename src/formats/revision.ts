// A revision is `<phase>.<time of creation>.<snapshot id>` of a chat's latest snapshot. A closed snapshot never changes.

/** The revision of a chat that does not exist. */
export const NO_CHAT = '';
/** How the phase of a running turn begins. */
export const RUNNING = 'running-';

export function isRunningAt(revision: string | undefined): boolean {
  return revision?.startsWith(RUNNING) ?? false;
}

/** Whether a user who saw one revision has seen the turn of another. That turn may have ended since, as by their own Stop. */
export function hasSeenTurnOf(seen: string | undefined, revision: string | undefined): boolean {
  const turnAt = (each = '') => each.slice(each.indexOf('.'));
  return seen === revision || (isRunningAt(seen) && turnAt(seen) === turnAt(revision));
}
