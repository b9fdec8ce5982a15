// The supervisor: what runs, and when. Start reading here.
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { type Context, createSupervisor, postTurnJobs, postTurnWorker } from 'holdfast';
import { sqliteStore } from 'holdfast/sqlite';
import { Db } from './database.js';
import { Memory } from './memory.js';
import { describeIndex, indexNotes, searchNotes } from './note-index.js';
import type { Writer } from './writer.js';

export interface Setup {
  readonly notes: string;
  /** The folder for the assistant's own files. */
  readonly data: string;
  readonly writer: Writer;
  say(text: string): void;
}

export type Assistant = ReturnType<typeof createAssistant>;

export function createAssistant({ notes, data, writer, say }: Setup) {
  const db = new Db(join(data, 'assistant.db'));
  const memory = new Memory(db);
  const retry = { attempts: 4, baseMs: 1000 };
  const timeoutMs = 120_000;
  const restart = { max: 2, baseMs: 5000 };
  let isIndexed = false;

  async function exchange(question: string, ctx: Context): Promise<string> {
    // A retry or a restart skips the steps that have finished, so an answer is never paid for twice.
    const passages = await ctx.step('search', async (step) => {
      while (!isIndexed && canIndex()) await step.wait(delay(50));
      if (!isIndexed) say('The indexer is off or paused, so this answer may be out of date.');
      return searchNotes(db, question, 5);
    });
    const answer = await ctx.step('answer', (step) => {
      const background = `Earlier: ${memory.conversation}\nTopics so far: ${memory.keywords.join(', ')}`;
      return writer.answer(step, { question, passages, background }, step.progress);
    });
    await ctx.step('save', () => memory.saveExchange(ctx.id, question, answer));
    return `> ${question}\n${answer}`;
  }

  async function index(ctx: Context): Promise<void> {
    await indexNotes(ctx, db, notes, say);
    if (!isIndexed) say(`Indexed ${describeIndex(db)}.`);
    isIndexed = true;
  }

  async function summariseExchanges(ctx: Context): Promise<void> {
    for (let next = memory.nextToSummarise(); next; next = memory.nextToSummarise()) {
      memory.saveSummary(next.id, await ctx.run<string>('summarise', next.text));
      supervisor.worker('conversation').wake();
    }
  }

  async function summariseConversation(ctx: Context): Promise<void> {
    for (let fresh = memory.newSummaries(); fresh.length > 0; fresh = memory.newSummaries()) {
      const text = [memory.conversation, ...fresh.map((each) => each.text)].join('\n\n');
      memory.saveConversation(
        Math.max(...fresh.map(({ id }) => id)),
        await ctx.run<string>('summarise', text),
      );
    }
  }

  /** A question must not wait for an indexer that only a later command can set going. */
  function canIndex(): boolean {
    const { workers, holds } = supervisor.status();
    const isHeld = holds.some(({ scope }) => scope && 'worker' in scope && scope.worker === 'indexer');
    return !isHeld && !['stopped', 'disabled', 'failed', 'terminated'].includes(workers.indexer?.state ?? '');
  }

  const supervisor = createSupervisor({
    store: sqliteStore({ path: join(data, 'holdfast.db') }),
    tasks: {
      exchange: { handler: exchange, retry, timeoutMs },
      summarise: { handler: (text: string, ctx) => writer.summarise(ctx, text), retry, timeoutMs },
      pickKeywords: { handler: (text: string, ctx) => writer.keywords(ctx, text), timeoutMs },
    },
    workers: {
      indexer: { work: index, intervalMs: 2000 },
      summariser: { work: summariseExchanges, intervalMs: 60_000, restart },
      conversation: { work: summariseConversation, intervalMs: 60_000, restart },
      keywords: postTurnWorker({
        read: (after: number | undefined) => memory.exchangesAfter(after),
        handle: async ({ id, text }, ctx) =>
          memory.saveKeywords(id, await ctx.run<string[]>('pickKeywords', text)),
        retry,
      }),
    },
  });

  const jobs = postTurnJobs(supervisor, 'keywords');
  const askedHere = new Set<string>();
  supervisor.on('run.accepted', ({ runId }) => askedHere.add(runId));
  supervisor.on('run.settled', ({ runId, task, outcome }) => {
    const wasRecovered = !askedHere.delete(runId);
    if (task !== 'exchange' || outcome.status !== 'completed') return;
    if (wasRecovered) say(`An exchange from the last session has finished:\n${outcome.value}`);
    supervisor.worker('summariser').wake();
    jobs.wake((report) => report.type === 'job.failed' && say(`No keywords this time: ${report.error}`));
  });

  async function start(): Promise<void> {
    await supervisor.start();
    db.open();
    // This also wakes the worker for the jobs that the last session left.
    await jobs.retry();
  }

  async function stop(): Promise<void> {
    await supervisor.shutdown();
    db.close();
  }

  return { supervisor, jobs, db, memory, data, writer, start, stop };
}
