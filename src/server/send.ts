// Turns that server code sends. They become the commands that a browser's would.

import { createHash, randomUUID } from 'node:crypto';
import type { FileUIPart, UIMessage } from 'ai';
import type { Agent } from 'genkit/beta';
import * as v from 'valibot';
import { type CallAnswer, type Command, type NamedAnswer, newCommandIds } from '../formats/command';
import { findOpenCalls } from '../history/call-answers';
import { restore } from '../history/restore';
import { readRestartMarker, requestOf, toolNameOf } from '../history/ui-parts';
import type { NeedsApproval } from '../translate/needs-approval';
import { copyAsJson } from '../util/json';
import { randomId } from '../util/random-id';
import { openObject } from '../util/schema';
import type { ChatAgent } from './agent/chat-agent';
import type { Engine } from './engine/engine';
import { closedHeader, isRunning, isSameSnapshot } from './engine/heads';
import type { Chat } from './engine/stored-chat';
import { answerIn } from './engine/turn-end';
import { readClientView } from './engine/view';
import { keepTrying } from './engine/work';
import { badRequest, type ErrorMask, publicError } from './errors';
import type { ChatAuth } from './options';
import { validate } from './request-body';
import { type Head, LASTING_REQUEST } from './store';
import { assertIsSound } from './to-command';

type GivenAnswer = { toolCallId: string } & ({ approved: boolean; reason?: string } | { output: unknown });

/** A question, or the answers to all the calls that the chat waits on. */
export type SendInput =
  | { text?: string; files?: FileUIPart[]; metadata?: unknown }
  | {
      answers: GivenAnswer[];
      /** The `metadata.genkit.snapshotId` of the answer that showed the calls. Without it, a tool that has asked again is not answered. */
      snapshotId?: string;
    };

/** The options of `chats.send`. */
export interface SendOptions<Auth extends ChatAuth = ChatAuth, AgentState = unknown> {
  agent: Agent<AgentState>;
  /** The user that the turn runs as. */
  auth?: Auth | null;
  /** Any text of up to 256 characters. One that comes again in a chat gives the first one's turn. */
  requestId?: string;
  /** The agent's `context.body`. */
  body?: object;
  /** Lets a message skip the calls that the chat waits on. Without it such a message is refused, with the reason `waiting`. */
  skipOpenCalls?: boolean;
  /** Has each turn ahead of this message end after its current step. */
  steer?: boolean;
  /** As the transport's option: the interrupts that `answer` shows as approval requests. */
  needsApproval?: NeedsApproval;
}

/** A turn that is stored. */
export interface SentTurn<UI_MESSAGE extends UIMessage = UIMessage> {
  /** Resolves once the turn has ended, also after a failure or a Stop, which its `metadata.genkit` then tells of. */
  readonly answer: Promise<UI_MESSAGE>;
}

const GivenIdSchema = v.optional(v.pipe(v.string(), v.nonEmpty(), v.maxLength(256)));
const QuestionSchema = v.object({
  text: v.optional(v.string()),
  files: v.optional(
    v.array(openObject({ type: v.optional(v.literal('file'), 'file'), url: v.string(), mediaType: v.string() })),
    [],
  ),
  metadata: v.optional(v.unknown()),
});
const AnswerSchema = v.pipe(
  v.object({
    toolCallId: v.string(),
    approved: v.optional(v.boolean()),
    reason: v.optional(v.string()),
    output: v.optional(v.unknown()),
  }),
  v.check((answer) => answer.approved !== undefined || 'output' in answer, 'Expected approved or output'),
);
const AnswersSchema = v.object({
  answers: v.pipe(v.array(AnswerSchema), v.nonEmpty()),
  snapshotId: v.optional(v.string()),
});

export class Sending {
  constructor(
    private readonly engine: Engine,
    private readonly errors: ErrorMask,
    private readonly chat: Chat,
    private readonly agent: ChatAgent,
    private readonly options: Pick<SendOptions, 'requestId' | 'needsApproval' | 'skipOpenCalls' | 'steer'>,
  ) {}

  async send(input: SendInput): Promise<SentTurn> {
    const head = await this.store(input);
    let answer: Promise<UIMessage> | undefined;
    const read = () => keepTrying(() => this.awaitAnswer(head), this.errors.report);
    return {
      // A turn whose answer nobody asks for is not watched.
      get answer() {
        answer ??= read();
        return answer;
      },
    };
  }

  private async store(input: SendInput): Promise<Head> {
    const { chat, agent } = this;
    const given = validate(v.object({ requestId: GivenIdSchema }), this.options).requestId;
    const requestId = given
      ? LASTING_REQUEST + createHash('sha256').update(JSON.stringify(given)).digest('base64url')
      : randomUUID();
    const isAnswer = 'answers' in Object(input);
    const latest = given || isAnswer ? await chat.latest() : undefined;
    const earlier = given && (await chat.findTurn(requestId, latest));
    if (earlier) {
      return earlier;
    }

    const shown = isAnswer && latest && !isRunning(latest) ? (await this.lastTurnAt(latest)).at(-1) : undefined;
    const content = isAnswer ? toAnswer(input, shown) : toAsk(input, this.options);
    const command = copyAsJson({ ...content, requestId, isOneOff: !given, isFromServer: true });
    assertIsSound(command);
    const turn = await this.engine.submit(chat, agent, command);
    const stored = await turn.stored;
    return stored instanceof Error ? Promise.reject(stored) : stored;
  }

  private async awaitAnswer(begun: Head): Promise<UIMessage> {
    const chat = this.chat.admitted();
    let head = await chat.readHead(begun.snapshotId);
    while (head && isRunning(head)) {
      head = await chat.untilClosed(head);
    }
    if (!isSameSnapshot(head, begun)) {
      return answerIn([], closedHeader(begun, { kind: 'stopped' }));
    }
    return answerIn(await this.lastTurnAt(head), head);
  }

  private async lastTurnAt(head: Head): Promise<UIMessage[]> {
    return restore(
      copyAsJson(await readClientView(this.chat, this.agent, head, { limit: 1 })),
      this.options.needsApproval,
    );
  }
}

function toAsk(input: SendInput, { skipOpenCalls, steer }: Pick<SendOptions, 'skipOpenCalls' | 'steer'>): Command {
  const { text, files, metadata } = validate(QuestionSchema, input);
  const parts = [...files, ...(text === undefined ? [] : [{ type: 'text' as const, text }])];
  const questions = [{ id: randomId(), role: 'user' as const, metadata, parts }];
  return {
    kind: 'ask',
    ...newCommandIds(),
    seen: {},
    questions,
    answers: [],
    leavesCallsOpen: !skipOpenCalls,
    steers: steer,
  };
}

/** Server code names a call by the id of its card in `shown`, the chat's last message. */
function toAnswer(input: SendInput, shown: UIMessage | undefined): Command {
  const { answers, snapshotId } = validate(AnswersSchema, input);
  const given = new Map(answers.map((answer) => [answer.toolCallId, answer]));
  const open = shown?.role === 'assistant' ? findOpenCalls(shown).filter(({ interrupted }) => interrupted) : [];
  const named = open.map(({ part }): NamedAnswer | undefined => {
    const answer = given.get(part.toolCallId);
    return answer && { ...requestOf(part), ...toCallAnswer(answer) };
  });
  if (!shown || named.filter(Boolean).length < given.size) {
    const text = 'The chat does not wait on that call. It may have been answered already.';
    throw publicError('ABORTED', text, { reason: 'behind' });
  }
  const unanswered = open[named.indexOf(undefined)];
  if (unanswered) {
    throw badRequest(
      `${toolNameOf(unanswered.part)} has no answer yet. Answer it, or send a message to skip the call.`,
    );
  }
  const seen = { answerId: shown.id, snapshotId };
  return { kind: 'answer', ...newCommandIds(), answerId: shown.id, seen, answers: named.flatMap((each) => each ?? []) };
}

function toCallAnswer({ approved, reason, output }: v.InferOutput<typeof AnswerSchema>): CallAnswer {
  if (approved !== undefined) {
    return { kind: approved ? 'approve' : 'deny', reason };
  }
  const marker = readRestartMarker({ output });
  return marker ? { kind: 'restart', resumed: marker.metadata ?? true } : { kind: 'output', output };
}
