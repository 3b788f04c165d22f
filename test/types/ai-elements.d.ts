// Stand-ins for the components of AI Elements that the manual uses.
import type { FC, PropsWithChildren } from 'react';

export const MessageBranch: FC<PropsWithChildren<{ defaultBranch?: number; onBranchChange?(index: number): void }>>;
export const MessageBranchContent: FC<PropsWithChildren>;
export const MessageBranchSelector: FC<PropsWithChildren>;
export const MessageBranchPrevious: FC;
export const MessageBranchPage: FC;
export const MessageBranchNext: FC;
