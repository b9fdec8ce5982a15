import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished } from 'vitest';
import { call, serveProvider } from '../ai/provider.js';
import { ON_DIST, root } from '../support/commands.js';
import { eventually } from '../support/eventually.js';
import { latch } from '../support/harness.js';
import { clientOf, textOf } from './client.js';

/** Kills the example in a stream, a tool and an approval. It must pay for no finished call twice, and its client miss nothing. */
export async function killThrice(store) {
  const { baseURL, requests } = await serveProvider(({ number, results }) => {
    if (results.length === 0) return ['Looking. ', call('a', 'lookUp', { order: 1 })];
    if (number === 2) return ['Half a ', latch().promise];
    if (results.length === 1) return ['One ', 'more. ', call('b', 'lookUp', { order: 2 })];
    return results.length === 2 ? [call('c', 'refund', { order: 2 })] : [results[2]];
  });
  const shopCalls = [];
  let origin;
  const acme = clientOf(() => origin, 'acme');
  const seen = { entries: [] };

  async function live(SHOP_MS, during, signal = 'SIGKILL') {
    const provider = { OPENAI_MODEL: 'm', OPENAI_API_KEY: 'none', OPENAI_BASE_URL: baseURL };
    const env = { PATH: process.env.PATH, PORT: 0, SHOP_MS, ...ON_DIST, ...provider, ...store };
    const child = spawn(process.execPath, ['--import', 'tsx', 'examples/agents/main.ts'], { cwd: root, env });
    onTestFinished(() => child.kill('SIGKILL'));
    const closed = once(child, 'close');
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
    await eventually(() => expect(output).toContain('Listening'));
    [origin] = /http:[/\d.:]+\d/.exec(output);
    await during(() => output);
    child.kill(signal);
    const [code] = await closed;
    shopCalls.push(
      [...output.matchAll(/^shop: (.*), with the key .*\/(.*)/gm)].map(([, what, key]) => `${what} ${key}`),
    );
    return code;
  }

  let id;
  let listening;
  const listen = async () => {
    await listening;
    listening = acme.listen(id, seen);
  };
  await live(0, async () => {
    ({ id } = await acme.chat('Refund my order'));
    await listen();
    await eventually(() => textOf(seen.entries) === 'Looking. Half a ');
  });
  await live(1e6, async (output) => {
    await listen();
    await eventually(() => output().includes('look up 2') && textOf(seen.entries) === 'Looking. One more. ');
  });
  await live(0, async () => {
    await listen();
    await eventually(() => textOf(seen.entries).endsWith('[refund?]'));
  });
  const approveAndFinish = async () => {
    await listen();
    expect(await acme.approve(id, 'c')).toMatchObject({ status: 202 });
    await listening;
    // On PostgreSQL a follower can read the end before its node has the answer to that commit.
    await eventually(async () =>
      expect(await (await fetch(`${origin}/metrics`)).text()).toMatch(
        /^holdfast_runs_settled_total{task="chat",status="completed".*} 1$/m,
      ),
    );
  };
  expect(await live(0, approveAndFinish, 'SIGTERM')).toBe(0);

  expect(textOf(seen.entries)).toBe('Looking. One more. [refund?]Order 2 is refunded.');
  expect(seen.entries.map(({ number }) => number)).toEqual(seen.entries.map((_, index) => index + 1));
  expect(seen.end).toEqual({ status: 'completed', value: { text: 'Order 2 is refunded.', tokens: 60 } });
  expect(requests.map(({ results, state }) => `${results.length} ${state}`)).toEqual([
    '0 finished',
    '1 cut',
    '1 finished',
    '2 finished',
    '3 finished',
  ]);
  expect(shopCalls).toEqual([['look up 1 a'], ['look up 2 b'], ['look up 2 b'], ['refund 2 c']]);
}
