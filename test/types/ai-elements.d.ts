// Stand-ins for components that take the SDK's own tool part, as AI Elements' do.
import type { ToolUIPart } from 'ai';
import type { FC, PropsWithChildren } from 'react';

export const Tool: FC<PropsWithChildren>;
export const ToolContent: FC<PropsWithChildren>;
export const ToolHeader: FC<{ type: ToolUIPart['type']; state: ToolUIPart['state'] }>;
export const ToolInput: FC<{ input: ToolUIPart['input'] }>;
export const ToolOutput: FC<{ output: ToolUIPart['output']; errorText: ToolUIPart['errorText'] }>;

export const Context: FC<PropsWithChildren<{ usedTokens: number; maxTokens: number }>>;
export const ContextTrigger: FC;
export const ContextContent: FC<PropsWithChildren>;
export const ContextContentHeader: FC;

export const MessageBranch: FC<PropsWithChildren<{ defaultBranch?: number; onBranchChange?(index: number): void }>>;
export const MessageBranchContent: FC<PropsWithChildren>;
export const MessageBranchSelector: FC<PropsWithChildren>;
export const MessageBranchPrevious: FC;
export const MessageBranchPage: FC;
export const MessageBranchNext: FC;
