import { isApprovalNeeded } from '../../translate/needs-approval';
import { copyAsJson } from '../../util/json';
import type { MustWait } from '../agent/approval-gate';
import type { TurnGuard } from '../agent/run';
import type { ChatAuth, ChatInfo } from '../options';
import type { Header } from '../store';
import { allows, authOf, findLevel, type Rules } from './rules';
import type { Chat } from './stored-chat';

/** What a running turn asks before each tool. `head` is the one that it goes on from, or its own. */
export function guardTurn(chat: Chat, head: Header | undefined, rules: Rules): TurnGuard {
  const { caller } = chat;
  const isGuest = rules.access !== undefined && head !== undefined && head.record?.owner !== caller.userId;
  return {
    mustWait: toMustWait(rules, authOf(caller), () => chat.info(head)),
    async mayWrite() {
      try {
        return !isGuest || allows(await findLevel(await chat.info(head), caller, rules), 'write');
      } catch (error) {
        // An outage of the app's own service must not stop every guest's turn.
        rules.errors.report(error);
        return true;
      }
    },
  };
}

export function toMustWait(
  { needsApproval = [], errors }: Pick<Rules, 'needsApproval' | 'errors'>,
  auth: ChatAuth,
  readInfo: () => Promise<ChatInfo>,
): MustWait {
  return async (call) => {
    if (typeof needsApproval !== 'function') {
      return isApprovalNeeded(needsApproval, { ...call, interrupt: true });
    }
    try {
      // A copy, so that the tool runs with the input that was judged.
      return Boolean(await needsApproval({ ...copyAsJson(call), auth, chat: await readInfo() }));
    } catch (error) {
      errors.report(error);
      return true;
    }
  };
}
