import { execFileSync } from 'node:child_process';
import { createSupervisor } from 'holdfast';
import { alternate, figure, target } from '../report.mjs';

async function longestGap() {
  const supervisor = createSupervisor({ concurrency: 16, tasks: { async task() {} } });
  await supervisor.start();
  supervisor.pause();
  await Promise.all(
    Array.from({ length: 100_000 }, () => supervisor.dispatch('task', 0, { whenPaused: 'queue' })),
  );
  await new Promise(setImmediate);
  let last = performance.now();
  let longest = 0;
  const tick = () => {
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
  };
  const timer = setInterval(tick, 1);
  await supervisor.resume();
  await supervisor.waitUntilIdle();
  tick();
  clearInterval(timer);
  return longest;
}

console.log('The event loop while 100,000 instant runs drain');
target('longest wait of a 1 ms timer', (await alternate({ longestGap }, 7)).longestGap, 20, 'ms');

const importing = (name) => () => {
  const source = `const start = performance.now(); await import('${name}'); console.log(performance.now() - start);`;
  const cwd = new URL('../..', import.meta.url);
  return Number.parseFloat(
    execFileSync(process.execPath, ['--input-type=module', '-e', source], { cwd, env: {} }),
  );
};
const { holdfast, xstate } = await alternate(
  { holdfast: importing('holdfast'), xstate: importing('xstate') },
  15,
);
console.log('Importing, in a new process');
figure('holdfast', holdfast, 'ms');
figure('xstate', xstate, 'ms');
target('ratio', holdfast / xstate, 2);
