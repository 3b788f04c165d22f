// Turns that server code sends. They become the commands that a browser's would.

import { createHash, randomUUID } from 'node:crypto';
import type { FileUIPart, UIMessage } from 'ai';
import type { Agent } from 'genkit/beta';
import * as v from 'valibot';
import { toChatError } from '../genkit/errors';
import type { AgentInput } from '../genkit/protocol';
import { answerOf, findOpenCalls } from '../history/call-answers';
import { packQuestions } from '../history/questions';
import { restore } from '../history/restore';
import { toResume } from '../history/resume';
import type { ToolPart } from '../history/ui-parts';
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
import { assertHasFewParts, validate } from './request-body';
import { type Head, LASTING_REQUEST } from './store';
import { toCommand } from './to-command';

type CallAnswer = { toolCallId: string } & ({ approved: boolean; reason?: string } | { output: unknown });

/** A question, or the answers to all the calls that the chat waits on. */
export type SendInput =
  | { text?: string; files?: FileUIPart[]; metadata?: unknown }
  | {
      answers: CallAnswer[];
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
  /** As the transport's option: the interrupts that `answer` shows as approval requests. */
  needsApproval?: NeedsApproval;
}

/** A turn that is stored. */
export interface SentTurn<UI_MESSAGE extends UIMessage = UIMessage> {
  /** Resolves once the turn has ended, also after a failure or a Stop, which its `metadata.genkit` then tells of. */
  readonly answer: Promise<UI_MESSAGE>;
}

const RequestIdSchema = v.optional(v.pipe(v.string(), v.nonEmpty(), v.maxLength(256)));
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
    private readonly options: Pick<SendOptions, 'requestId' | 'needsApproval'>,
  ) {}

  async send(input: SendInput): Promise<SentTurn> {
    const head = await this.store(input);
    let answer: Promise<UIMessage> | undefined;
    const read = () => keepTrying(() => this.answerOf(head), this.errors.report);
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
    const given = validate(v.object({ requestId: RequestIdSchema }), this.options).requestId;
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
    const data = copyAsJson(isAnswer ? this.toAnswers(input, shown) : toQuestion(input));
    assertHasFewParts({ data });
    const lastAnswer = shown && { id: shown.id, snapshotId: validate(AnswersSchema, input).snapshotId ?? '' };
    const turn = await this.engine.submit(
      chat,
      agent,
      toCommand(data, undefined, { requestId, action: 'send', lastAnswer }),
    );
    const stored = await turn.stored;
    return stored instanceof Error ? Promise.reject(stored) : stored;
  }

  private toAnswers(input: SendInput, answer: UIMessage | undefined): AgentInput {
    const given = new Map(validate(AnswersSchema, input).answers.map((each) => [each.toolCallId, each]));
    const open = answer?.role === 'assistant' ? findOpenCalls(answer) : [];
    const waitingIds = new Set(open.filter(({ interrupted }) => interrupted).map(({ part }) => part.toolCallId));
    if (![...given.keys()].every((id) => waitingIds.has(id))) {
      throw publicError('ABORTED', 'The chat does not wait on that call. It may have been answered already.');
    }
    const answered = open.map((call) => {
      const { toolCallId: id, approved, reason, output } = given.get(call.part.toolCallId) ?? {};
      const fields =
        approved === undefined
          ? { state: 'output-available', output }
          : { state: 'approval-responded', approval: { id, approved, reason } };
      // These are the fields that the SDK sets for each kind of answer.
      return id ? { ...call, answer: answerOf({ ...call.part, ...fields } as ToolPart) } : call;
    });
    try {
      return { resume: toResume(answered) };
    } catch (error) {
      throw badRequest(toChatError(error).message.replace(/^\w+: /, ''));
    }
  }

  private async answerOf(begun: Head): Promise<UIMessage> {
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

function toQuestion(input: SendInput): AgentInput {
  const { text, files, metadata } = validate(QuestionSchema, input);
  const parts = [...files, ...(text === undefined ? [] : [{ type: 'text' as const, text }])];
  return {
    message: packQuestions({ questions: [{ id: randomId(), role: 'user', metadata, parts }], answerId: randomId() }),
  };
}
