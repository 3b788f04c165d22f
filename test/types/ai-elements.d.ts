// Stand-ins for components that take the SDK's own tool part, as AI Elements' do.
import type { ToolUIPart } from 'ai';
import type { FC, PropsWithChildren } from 'react';

export const Tool: FC<PropsWithChildren>;
export const ToolContent: FC<PropsWithChildren>;
export const ToolHeader: FC<{ type: ToolUIPart['type']; state: ToolUIPart['state'] }>;
export const ToolInput: FC<{ input: ToolUIPart['input'] }>;
export const ToolOutput: FC<{ output: ToolUIPart['output']; errorText: ToolUIPart['errorText'] }>;
