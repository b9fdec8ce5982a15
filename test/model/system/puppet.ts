import type { Context } from 'holdfast';
import type { App } from './app.js';
import { backUp } from './backup.js';
import type { Move, TaskName } from './commands.js';
import { attemptBegan, callReturned, lineEnded, ran, signalFired, stepBegan } from './oracle.js';
import { type Call, type Ending, type Job, type Line, MS, type Ticket } from './records.js';

/* Handlers that do what commands tell them, keep the one condition, and tell the oracle what they see. */

const NEVER = new Promise<never>(() => {});
const BACKUPS = {
  backup: { mode: 'park' },
  drainingBackup: { mode: 'drain' },
  taggedBackup: { mode: 'abort', scope: { tag: 'x' } },
} as const;

export function handle(app: App, job: Job, ctx: Context, moves: readonly Move[] = []): unknown {
  return perform(app, attemptBegan(app.model, job, ctx), moves);
}

function perform(app: App, line: Line, moves: readonly Move[]): unknown {
  const { model } = app;
  const end = (ending: Ending) => app.isDead || lineEnded(model, line, ending);
  app.observe(line);
  if (moves[0] === 'return') {
    const value = `${line.label}#${model.serial()}`;
    end({ status: 'completed', value });
    return value;
  }
  line.ctx.signal.addEventListener('abort', () => {
    if (app.isDead || !line.attempt.lines.has(line)) return;
    signalFired(model, line);
    if (!model.scenario.stubborn) line.prompt?.(['throw']);
    app.react('abort listener');
  });
  const result = follow(app, line, [...moves]);
  // Attached before the runtime's own reaction, so no signal can fire between the two.
  result.then(
    (value) => end({ status: 'completed', value }),
    (error) => end({ status: 'failed', error }),
  );
  return result;
}

async function follow(app: App, line: Line, moves: (Move | (() => void))[]): Promise<string> {
  const { model } = app;
  for (;;) {
    const mustYield = line.ctx.signal.aborted && !model.scenario.stubborn;
    if (moves.length === 0 && (mustYield || app.isWindingDown)) moves.push(mustYield ? 'throw' : 'return');
    if (moves.length === 0) {
      await new Promise<void>((resolve) => {
        line.prompt = (more) => {
          line.prompt = undefined;
          moves.push(...more);
          resolve();
        };
      });
    }
    if (app.isDead) return NEVER;
    const move = moves.shift() ?? 'return';
    app.observe(line);
    if (typeof move === 'function') move();
    else if (move === 'return') return `${line.label}#${model.serial()}`;
    else if (move === 'throw') throw new Error(`${line.label}#${model.serial()} failed`);
    else if (move === 'progress') line.ctx.progress(1);
    else {
      model.log(`  ${line.label} calls ${move}`);
      const calls = begin(app, line, move);
      await (move === 'twoStepsFailFast' ? Promise.all(calls) : Promise.allSettled(calls));
      if (app.isDead) return NEVER;
      app.observe(line);
    }
  }
}

function begin(
  app: App,
  line: Line,
  move: Exclude<Move, 'return' | 'throw' | 'progress'>,
): Promise<unknown>[] {
  const { model } = app;
  const { ctx } = line;
  switch (move) {
    case 'checkpoint':
      return [watch(app, line, move, () => true, ctx.checkpoint)];
    case 'sleep': {
      const until = model.now + MS.sleep;
      const isOver = () => model.now >= until;
      return [watch(app, line, move, isOver, () => ctx.sleep(MS.sleep))];
    }
    case 'wait':
      return [wait(app, line)];
    case 'step':
      return [step(app, line)];
    case 'instantStep':
      return [step(app, line, ['return'])];
    case 'twoSteps':
    case 'twoStepsFailFast':
      return [step(app, line), step(app, line)];
    case 'child':
      return [child(app, line, 'plain')];
    case 'fragileChild':
      return [child(app, line, 'fragile')];
    case 'stepAndChild':
      return [step(app, line), child(app, line, 'plain')];
    default: {
      let hasEnded = false;
      const call = () =>
        backUp(app, BACKUPS[move], line, () => {
          hasEnded = true;
        });
      return [watch(app, line, 'backup', () => hasEnded, call)];
    }
  }
}

function watch<Value>(
  { model, isAlive }: App,
  line: Line,
  kind: Call['kind'],
  isReady: () => boolean,
  make: () => Promise<Value>,
): Promise<Value> {
  const call: Call = { kind, isReady, wasFree: model.parkingHolds(line.attempt.job).length === 0 };
  const wasSignalled = line.ctx.signal.aborted;
  line.calls.add(call);
  const promise = make();
  promise.then(
    () => {
      line.calls.delete(call);
      if (!isAlive()) return;
      model.require(!wasSignalled, 'G8', `the ${kind} of ${line.label} passed after its signal had fired`);
      callReturned(model, line, call);
      ran(model, line);
    },
    () => line.calls.delete(call),
  );
  return promise;
}

function wait(app: App, line: Line): Promise<unknown> {
  let isAnswered = false;
  const outside = new Promise((resolve, reject) => {
    app.waits.push((rejects) => {
      isAnswered = true;
      if (rejects) reject(new Error('declined'));
      else resolve('approved');
    });
  });
  const call = () => line.ctx.wait(outside);
  return watch(app, line, 'wait', () => isAnswered, call);
}

function step(app: App, line: Line, moves: readonly Move[] = []): Promise<unknown> {
  const { model } = app;
  const { job, lines } = line.attempt;
  const name = `s${line.names++}`;
  const path = `${line.path}/${name}`;
  let hasRun = false;
  const body = (ctx: Context) => {
    hasRun = true;
    return app.isDead ? NEVER : perform(app, stepBegan(model, line, ctx, path), moves);
  };
  const hasUnwound = () =>
    ![...lines].some((each) => each.path.startsWith(`${path}/`) || each.path === path) &&
    !model.holds.some(
      (hold) => hold.endBody && hold.except === job && `${hold.reason}/`.includes(`${job.label}${path}/`),
    );
  if (job.isCancelled) model.reached('a step is asked for after a cancel');
  const promise = watch(app, line, 'step', hasUnwound, () => line.ctx.step(name, body));
  const check = (value: unknown) => {
    const kept = job.steps.get(path);
    if (app.isDead || job.kind === 'worker') return;
    model.require(
      kept?.value === value,
      'G6',
      `${job.label}${path} gave ${value}, which it never finished with`,
    );
    if (kept) Object.assign(kept, { round: 0, isSure: true });
    if (!hasRun) model.reached('a kept step is skipped');
  };
  promise.then(check, () => {});
  return promise;
}

function child(app: App, line: Line, task: TaskName): Promise<unknown> {
  const { model } = app;
  const { job } = line.attempt;
  const cycle = job.kind === 'worker' ? `.${model.serial()}` : '';
  const label = `${line.label}>${task}${line.names++}${cycle}`;
  const ticket: Ticket = { label, task, tags: [], parentId: job.id };
  const hasSettled = () => !model.unsettled.some((run) => run.label === label);
  if (!hasSettled()) model.reached('a child is rejoined');
  return watch(app, line, 'child', hasSettled, () => line.ctx.run(task, ticket));
}
