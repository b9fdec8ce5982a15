import { describe, expect, test } from 'vitest';
import { execute } from '../support/commands.js';

/** Runs a program on the built package, with real timers. A process that hangs is killed and fails the test. */
async function program(body, flags = []) {
  const source = `import { createSupervisor } from 'holdfast';\n${body}`;
  const result = await execute(process.execPath, [...flags, '--input-type=module', '-e', source], {
    timeout: 100_000,
  });
  expect(result).toMatchObject({ code: 0, stderr: '' });
  return result.stdout.trim();
}

describe('G11: the process ends by itself', () => {
  test('after a shutdown, whatever was waiting', async () => {
    const output = await program(`
      const supervisor = createSupervisor({
        tasks: { nap: { timeoutMs: 1e9, handler: (_, ctx) => ctx.sleep(1e9) } },
        workers: { w: { intervalMs: 1e9, work() {} } },
      });
      await supervisor.start();
      await supervisor.dispatch('nap');
      await supervisor.dispatch('nap', 0, { delayMs: 2 ** 32 });
      supervisor.control('pause', () => true);
      await supervisor.pause({ owner: 'o', expiresInMs: 1e9 }).confirmed({ timeoutMs: 1e9 });
      await supervisor.shutdown({ graceMs: 1e9 });
      console.log(process.getActiveResourcesInfo().filter((name) => name === 'Timeout').length);
    `);
    expect(output).toBe('0');
  });

  test('with no shutdown, when there is no unsettled run and no interval worker', async () => {
    const output = await program(`
      const supervisor = createSupervisor({ tasks: { job: () => 'done' }, workers: { w: { work() {} } } });
      await supervisor.start();
      console.log(await supervisor.run('job'));
      supervisor.pause({ owner: 'o', expiresInMs: 1e9 });
      supervisor.control('pause', () => true);
      supervisor.acquire('asks the delegate');
    `);
    expect(output).toBe('done');
  });
});

test.for([
  [
    'a staged run',
    `{ tasks: { job() {} } }`,
    `await supervisor.dispatch('job', 0, { whenPaused: 'queue' });`,
  ],
  ['an interval worker', `{ workers: { w: { intervalMs: 5, work() {} } } }`, ''],
])('a paused supervisor with %s keeps the process alive', async ([, options, more]) => {
  const output = await program(`
    const supervisor = createSupervisor(${options});
    supervisor.pause();
    await supervisor.start();
    ${more}
    setTimeout(() => supervisor.shutdown().then(() => console.log('still here')), 100).unref();
  `);
  expect(output).toBe('still here');
});

test('100,000 short runs leave a flat heap and no actor', async () => {
  const output = await program(
    `
    const supervisor = createSupervisor({ concurrency: 16, tasks: { job: (n, ctx) => ctx.step('s', () => n) } });
    await supervisor.start();
    async function heapAfter(batches) {
      for (let batch = 0; batch < batches; batch++) {
        await Promise.all(Array.from({ length: 1000 }, (_, n) => supervisor.run('job', n)));
      }
      gc();
      return process.memoryUsage().heapUsed;
    }
    const before = await heapAfter(10);
    const first = new WeakRef((await supervisor.dispatch('job', 0)).run.actor);
    const bytesPerRun = ((await heapAfter(90)) - before) / 90_000;
    console.log(JSON.stringify({ bytesPerRun, isActorKept: first.deref() !== undefined }));
  `,
    ['--expose-gc'],
  );
  const { bytesPerRun, isActorKept } = JSON.parse(output);
  expect(bytesPerRun).toBeLessThan(8);
  expect(isActorKept).toBe(false);
});

test.for([
  ['a chain of instant runs', `const job = () => void supervisor.dispatch('job');`],
  ['a loop of checkpoints', 'const job = async (_, ctx) => { for (;;) await ctx.checkpoint(); };'],
  [
    'a loop of steps',
    'const job = async (_, ctx) => { for (let n = 0; ; n++) await ctx.step(String(n), () => {}); };',
  ],
])('%s lets a timer bring a pause', async ([, job]) => {
  const output = await program(`
    ${job}
    const supervisor = createSupervisor({ tasks: { job } });
    await supervisor.start();
    supervisor.on('run.settled', ({ outcome }) => outcome.error && console.log(outcome.error.code));
    setTimeout(() => supervisor.pause().confirmed().then(() => console.log(supervisor.status().state)).then(supervisor.shutdown), 1);
    await supervisor.dispatch('job');
  `);
  expect(output).toBe('paused');
});
