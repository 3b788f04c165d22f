// Decides when a prompt gets a summary, and in place of which messages.

import { type Compaction, readStamp } from '../../formats/stamp';
import { GenkitChatError } from '../../genkit/errors';
import type { Message } from '../../genkit/protocol';
import { forAgent, withoutReasoning } from './marks';
import type { Middleware } from './middleware';
import type { Attempt } from './prompt-retries';
import type { Envelope, GenkitAi } from './quirks/genkit';
import type { AgentRun } from './run';
import { type CompactionOptions, scope } from './scope';
import { Summariser, type SummaryTask } from './summariser';
import { type Cut, compactionIn, findQuestions, keeps, toSummaryMessage } from './summary';
import { estimateTokens } from './transcript';

/** A summary that is due waits until it frees this share of `maxTokens`, or a full prompt would get one in each turn. */
const MIN_GAIN = 1 / 8;
/** A turn stays whole while it takes no more than this share of the room. */
const MAX_WHOLE_TURN = 3 / 4;

/**
 * Middleware that keeps a long chat within the model's window. When a prompt would pass `maxTokens`, a model summarises
 * the older turns, and later prompts hold that summary and the recent turns. The screen and a reload keep everything.
 *
 * @example
 * ai.defineAgent({ name: 'assistant', store: chats.store, use: chats.middleware(compactHistory({ maxTokens: 100_000 })) });
 */
export function compactHistory(options: CompactionOptions): { name: string } {
  if (!(options?.maxTokens > 0)) {
    throw new GenkitChatError('INVALID_ARGUMENT', 'The maxTokens option must be a positive number.');
  }
  const middleware: Middleware = {
    name: 'genkit-chat-transport/compactHistory',
    instantiate({ ai }) {
      // The turn does the work, since only it can store a summary.
      scope.getStore()?.compactWith?.(options, ai);
      return {};
    },
  };
  return middleware;
}

/** Shortens the prompts of one `generate`. Each method takes the request of the round that asks. */
export class Compactor {
  private readonly summariser: Summariser;

  constructor(
    private readonly run: AgentRun,
    ai: GenkitAi,
  ) {
    this.summariser = new Summariser(run, ai);
  }

  /** The round's prompt, with a new summary if `compactHistory` asks for one. If that fails, the prompt stays whole. */
  async shortenIfDue(request: Envelope['request']): Promise<Message[]> {
    const { run } = this;
    const { messages } = request;
    const maxTokens = this.summariser.state === 'ready' ? run.compaction?.maxTokens : undefined;
    const tokens = maxTokens ? await this.countTokens(messages) : 0;
    if (!maxTokens || tokens <= maxTokens) {
      return messages;
    }
    const goal = { share: maxTokens / tokens, minGain: maxTokens * MIN_GAIN, pieceTokens: maxTokens, isNeeded: false };
    const shorter = await this.shorten(request, { messages }, goal).catch(run.reportUnlessStopped);
    if (shorter) {
      run.keep(shorter);
    }
    return shorter?.messages ?? messages;
  }

  /** For a prompt that the model has turned down. It rejects if the summariser is down. */
  async halve(
    request: Envelope['request'],
    attempt: Attempt,
    { isNeeded }: Pick<Goal, 'isNeeded'>,
  ): Promise<Attempt | undefined> {
    const pieceTokens = (await this.estimate(attempt.messages)) / 2;
    return this.shorten(request, attempt, { share: 1, minGain: 0, pieceTokens, isNeeded });
  }

  /** By the usage of the last model call since the summary, or else by length. */
  private async countTokens(prompt: Message[]): Promise<number> {
    const { settled } = this.run.draft;
    const { offset } = this.run.job;
    const sinceSummary = settled.slice((compactionIn(settled)?.until ?? offset) - offset);
    const index = sinceSummary.findLastIndex((message) => readStamp(message).tokens);
    const counted = readStamp(sinceSummary[index] ?? {}).tokens;
    return counted ? counted + (await this.estimate(forAgent(sinceSummary.slice(index + 1)))) : this.estimate(prompt);
  }

  private async estimate(messages: Message[]): Promise<number> {
    return estimateTokens(await this.run.files.forModel(messages));
  }

  private async shorten(request: Envelope['request'], attempt: Attempt, goal: Goal): Promise<Attempt | undefined> {
    const { run } = this;
    const { settled } = run.draft;
    const { offset } = run.job;
    const earlier = attempt.compaction ?? compactionIn(settled);
    const kept = forAgent(settled).filter((_, index) => !earlier || keeps(earlier, offset + index));
    // They are measured and summarised as the model gets them, with each file's name and text.
    const recent = (await run.files.forModel(kept)).map((message) => ({
      message,
      position: offset + (readStamp(message).position ?? 0),
      tokens: estimateTokens([message]),
    }));

    // The system message and the summary take their part. So do the tools, which the model has counted into `share`.
    const whole = await this.estimate(attempt.messages);
    const room = whole * goal.share - Math.max(whole - sumTokens(recent), 0);
    const questions = findQuestions(settled).map((index) => offset + index);
    const cut = planCut(recent, questions, room);
    const replaced = recent.filter(({ position }) => !keeps(cut, position));
    if (replaced.length === 0 || sumTokens(replaced) < goal.minGain) {
      return undefined;
    }

    // Steps make sense only beside their question.
    const told = recent.filter(({ position }) => position < (cut.stepsFrom ?? cut.from)).map(({ message }) => message);
    const summary = await this.summariser.summarise(
      request,
      earlier ? [toSummaryMessage(earlier), ...told] : told,
      goal,
    );
    if (!summary) {
      return undefined;
    }
    const compaction = { ...cut, summary, until: offset + settled.length };
    const messages = withSummaryFor(attempt.messages, compaction, offset);
    if (!messages) {
      // The agent's next turn gets a history that is short already.
      run.keep({ compaction });
    }
    return messages && { messages, compaction };
  }
}

interface Goal extends SummaryTask {
  /** How much of the prompt the model may be given. Recent messages keep half of what that leaves for them. */
  share: number;
  /** The fewest tokens that are worth a summary. */
  minGain: number;
}

/** A message that prompts have whole so far, with its position in the chat. */
interface Recent {
  message: Message;
  position: number;
  tokens: number;
}

function sumTokens(messages: Recent[]): number {
  return messages.reduce((sum, { tokens }) => sum + tokens, 0);
}

/** The question and its newest step always stay. A cut comes before a question or a step, so no call is parted from its result. */
function planCut(recent: Recent[], questions: number[], room: number): Cut {
  const from = questions.at(-1) ?? 0;
  const turn = recent.filter(({ position }) => position >= from);
  const [, ...laterSteps] = turn.filter(({ message }) => message.role === 'model').map(({ position }) => position);
  if (laterSteps.length === 0 || sumTokens(turn) <= room * MAX_WHOLE_TURN) {
    return { from: findEarliestThatFits(recent, questions, room / 2) ?? from };
  }
  const roomForSteps = room - sumTokens(turn.slice(0, 1));
  return { from, stepsFrom: findEarliestThatFits(turn, laterSteps, roomForSteps / 2) ?? laterSteps.at(-1) };
}

function findEarliestThatFits(recent: Recent[], starts: number[], maxTokens: number): number | undefined {
  const isStart = new Set(starts);
  let left = sumTokens(recent);
  for (const { position, tokens } of recent) {
    if (left <= maxTokens && isStart.has(position)) {
      return position;
    }
    left -= tokens;
  }
  return undefined;
}

/**
 * Puts the summary in place of the messages that it stands for. A prompt is the agent's own work, so whatever it has
 * added stays. Gives `undefined` if it has dropped the metadata of their questions, and with that their positions.
 */
function withSummaryFor(prompt: Message[], compaction: Compaction, offset: number): Message[] | undefined {
  const positionOf = (message: Message) => offset + (readStamp(message).position ?? Infinity);
  const isReplaced = (message: Message) => !keeps(compaction, positionOf(message));
  const isReplacedStep = (message: Message) => isReplaced(message) && positionOf(message) > compaction.from;
  if (!prompt.some((message) => (message.role === 'user' ? isReplaced(message) : isReplacedStep(message)))) {
    return undefined;
  }
  const isHistory = (message: Message) =>
    readStamp(message).isSummary || (message.role !== 'system' && positionOf(message) < Infinity);
  const place = prompt.findIndex(isHistory);
  let isAmongSteps = false;
  const later = prompt.slice(place).filter((message) => {
    // What middleware has added to a step has no position, and goes with that step.
    isAmongSteps = positionOf(message) < Infinity ? isReplacedStep(message) : isAmongSteps;
    return !(isAmongSteps || isReplaced(message) || readStamp(message).isSummary);
  });
  return [...prompt.slice(0, place), toSummaryMessage(compaction), ...later.map(withoutReasoning)];
}
