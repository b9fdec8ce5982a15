import { durableModel, durableTools } from 'holdfast/ai';
import { describe, expect, test, vi } from 'vitest';
import { collect, following } from '../support/following.js';
import { latch, started, untilAborted } from '../support/harness.js';
import { call } from './provider.js';
import { agentRig, LOOPS, toolOf, until, VERSIONS } from './rig.js';

const callThenSay =
  (...calls) =>
  ({ results }) =>
    results.length === 0 ? ['Let me ', 'look.', ...calls] : ['Done: ', results.join('; ')];
const stepsOf = async (supervisor, id) => (await supervisor.describeRun(id)).steps.map(({ name }) => name);
const untilAsked = (supervisor, id, count = 1) =>
  until(async () => {
    expect((await supervisor.describeRun(id)).waitingFor).toHaveLength(count);
    expect(supervisor.getRun(id).actor.getSnapshot().hasTag('suspended')).toBe(true);
  });

describe.each(VERSIONS)('ai $version', (sdk) => {
  describe.each(Object.entries(LOOPS))('%s', (_, loop) => {
    test('a pause waits for parallel tools, and a restart repeats no finished call', async () => {
      const slow = latch();
      const tools = { a: toolOf(() => 'A'), b: toolOf(() => slow.promise) };
      const rig = await agentRig(sdk, { loop, tools, answer: callThenSay(call('1', 'a'), call('2', 'b')) });
      const { id } = await rig.begin('agent');
      await until(() => expect(tools.b.execute).toHaveBeenCalled());
      const hold = rig.supervisor.pause();
      await rig.flush();
      expect(rig.supervisor.status().blockers).toMatchObject([{ step: 'tool b 2' }]);
      slow.open('B');
      await hold.confirmed();
      await rig.restart();
      expect(rig.requests).toHaveLength(1);
      await rig.supervisor.resume();
      expect(await rig.supervisor.getRun(id).settled).toEqual({ status: 'completed', value: 'Done: A; B' });
      expect(
        [rig.requests, tools.a.execute.mock.calls, tools.b.execute.mock.calls].map((each) => each.length),
      ).toEqual([2, 1, 1]);
      expect(await stepsOf(rig.supervisor, id)).toEqual(['model 1', 'tool a 1', 'tool b 2', 'model 2']);
    });

    test('calls that need approval suspend the run through a restart, and each gets its own answer', async () => {
      const pay = toolOf(({ sum }) => `paid ${sum}`, { needsApproval: ({ sum }) => sum > 5 });
      const ask = vi.fn();
      const calls = [1, 20, 30].map((sum) => call(`c${sum}`, 'pay', { sum }));
      const rig = await agentRig(sdk, {
        loop,
        tools: { pay },
        toolOptions: { ask },
        answer: callThenSay(...calls),
      });
      const { id } = await rig.begin('agent');
      await untilAsked(rig.supervisor, id, 2);
      await rig.supervisor.whilePaused({ mode: 'drain' }, () => {});
      await rig.restart();
      await rig.supervisor.send(id, { type: 'approval', toolCallId: 'c30', approved: true });
      await rig.supervisor.send(id, { type: 'approval', toolCallId: 'c20', approved: 'yes', reason: 'why?' });
      const { value } = await rig.supervisor.getRun(id).settled;
      for (const told of [/paid 1/, /did not approve this call of .*pay.*why\?/, /paid 30/])
        expect(value).toMatch(told);
      expect(pay.execute.mock.calls.map(([{ sum }]) => sum)).toEqual([1, 30]);
      const asked = [20, 30].map((sum) => ({
        type: 'approval-request',
        runId: id,
        toolCallId: `c${sum}`,
        toolName: 'pay',
        input: { sum },
      }));
      expect(ask.mock.calls.flat()).toEqual(asked);
      expect((await collect(rig.supervisor.follow(id))).map(({ value }) => value)).toEqual(asked);
      expect(rig.requests).toHaveLength(2);
    });

    test("a 429 holds the provider's tag for every run, and the wait is the supervisor's", async () => {
      const answer = ({ number }) =>
        number === 1 ? { status: 429, headers: { 'retry-after': '30' } } : ['ok'];
      const { supervisor, begin, clock, requests } = await agentRig(sdk, { loop, answer });
      const first = await begin('agent');
      await until(() =>
        expect(supervisor.status().holds).toMatchObject([
          { scope: { tag: 'provider:openai' }, confirmed: true },
        ]),
      );
      const second = await begin('agent');
      await supervisor.whilePaused({}, () => {});
      await clock.advance(29_999);
      expect([first, second].map((run) => run.status().state)).toEqual(['waiting', 'waiting']);
      expect(requests).toHaveLength(1);
      await clock.advance(1);
      expect(await Promise.all([first.settled, second.settled])).toEqual(
        Array(2).fill({ status: 'completed', value: 'ok' }),
      );
    });

    test('cancel closes the request', async () => {
      const { begin, requests } = await agentRig(sdk, { loop, answer: () => ['half', latch().promise] });
      const run = await begin('agent');
      await until(() => expect(requests).toHaveLength(1));
      run.cancel('enough');
      expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
      await until(() => expect(requests).toMatchObject([{ state: 'cut' }]));
    });

    test("a provider's failure fails the attempt, and the next goes on from there, with no failed tool called again", async () => {
      const flaky = toolOf(() => Promise.reject(new Error('broke')));
      const answer = (request) =>
        request.number === 2 ? { status: 500 } : callThenSay(call('1', 'flaky'))(request);
      const rig = await agentRig(sdk, {
        loop,
        answer,
        tools: { flaky },
        model: { retry: { attempts: 1 } },
        task: { retry: { attempts: 2, baseMs: 10, jitter: 0 } },
      });
      const retrying = new Promise((resolve) => rig.supervisor.on('run.retrying', resolve));
      const run = await rig.begin('agent');
      expect(await retrying).toMatchObject({ error: { name: 'AI_APICallError', statusCode: 500 } });
      await rig.clock.advance(10);
      expect((await run.settled).value).toMatch(/^Done: .*broke/);
      expect([rig.requests.length, flaky.execute.mock.calls.length]).toEqual([3, 1]);
    });
  });

  test('text streams while it is written, and a pause then lets the reply finish and starts no tool', async () => {
    const more = latch();
    const tools = { a: toolOf(() => 'A') };
    const heard = [];
    const { supervisor, begin, requests } = await agentRig(sdk, {
      tools,
      answer: ({ results }) =>
        results.length === 0 ? ['one ', more.promise, 'two ', call('1', 'a')] : ['three'],
      handler: (ctx, settingsOf) => collect(sdk.ai.streamText(settingsOf(ctx)).textStream, heard),
    });
    const run = await begin('agent');
    await until(() => expect(heard).toEqual(['one ']));
    const hold = supervisor.pause();
    more.open();
    await hold.confirmed();
    expect([heard.join(''), requests.length, tools.a.execute.mock.calls]).toEqual(['one two ', 1, []]);
    await hold.release();
    expect((await run.settled).value.join('')).toBe('one two three');
  });

  test.each(['a broken connection', 'an abort hold on its tag'])(
    'a reply that %s cuts short starts again, and neither the package nor a follower has it twice',
    async (cause) => {
      const cut = latch();
      const { supervisor, begin, clock, requests } = await agentRig(sdk, {
        model: { progress: true },
        answer: ({ number }) => (number === 1 ? ['wrong', cut.promise, { cut: true }] : ['right ', 'reply']),
      });
      const ended = new Promise((resolve) => supervisor.on('step.ended', resolve));
      const run = await begin('agent');
      const live = following(supervisor.follow(run.id));
      await until(() => expect(live.entries).toHaveLength(1));
      if (cause === 'a broken connection') cut.open();
      else await supervisor.whilePaused({ mode: 'abort', scope: { tag: 'provider:openai' } }, () => {});
      await ended;
      await clock.advance(3000);
      expect(await run.settled).toEqual({ status: 'completed', value: 'right reply' });
      await until(() => expect(live.state).toBe('resolved'));
      expect(live.entries.map(({ step, type, value }) => `${step}: ${value ?? type}`)).toEqual(
        ['wrong', 'restart', 'right ', 'reply'].map((text) => `model 1: ${text}`),
      );
      expect([run.status().attempt, requests.length]).toEqual([1, 2]);
    },
  );

  test('a stream that always breaks has three tries, and then fails the loop that reads it', async () => {
    let heard = latch();
    const { begin, clock, requests } = await agentRig(sdk, {
      answer() {
        heard = latch();
        return ['half', heard.promise, { cut: true }];
      },
      async handler(ctx, settingsOf) {
        for await (const _ of sdk.ai.streamText(settingsOf(ctx)).textStream) heard.open();
      },
    });
    const run = await begin('agent');
    await until(async () => {
      await clock.advance(10_000);
      expect(run.status().state).toBe('failed');
    });
    expect(requests).toHaveLength(3);
  });

  test('a mistake is not tried again, and an approval that nobody gives is a refusal', async () => {
    const pay = toolOf(() => 'paid', { needsApproval: true });
    const { supervisor, begin, clock, requests } = await agentRig(sdk, {
      tools: { pay },
      toolOptions: { approvalTimeoutMs: 100_000 },
      answer: ({ number }) => (number === 1 ? [call('1', 'pay')] : { status: 401 }),
    });
    const run = await begin('agent');
    await untilAsked(supervisor, run.id);
    await clock.advance(100_000);
    expect(await run.settled).toMatchObject({ status: 'failed', error: { statusCode: 401 } });
    expect(requests.map(({ results }) => results)).toEqual([
      [],
      [expect.stringContaining('Nobody answered')],
    ]);
    expect(pay.execute).not.toHaveBeenCalled();
  });

  test('replay finds each call, though prompts change, parallel calls change places and a tool asks a model', async () => {
    let execution = 0;
    const { generateText } = sdk.ai;
    const rig = await agentRig(sdk, {
      answer: ({ prompt, results }) =>
        prompt === 'use' && results.length === 0 ? [call('1', 'sub')] : [`re ${results[0] ?? prompt}`],
      async handler(ctx, settingsOf) {
        const say = async (prompt, more) =>
          (await generateText({ ...settingsOf(ctx, prompt), ...more })).text;
        const dated = await say(`day ${++execution}`);
        const names = execution === 1 ? ['x', 'y'] : ['y', 'x'];
        const both = await Promise.all(names.map((name) => say(name, { system: `day ${execution}` })));
        const used = await say('use', { tools: durableTools(ctx, { sub: toolOf(() => say('inner')) }) });
        await ctx.receive('go');
        return [dated, ...both, used, await say('last')];
      },
    });
    const { id } = await rig.begin('agent');
    await untilAsked(rig.supervisor, id);
    await rig.restart();
    await rig.supervisor.send(id, { type: 'go' });
    expect((await rig.supervisor.getRun(id).settled).value).toEqual([
      're day 1',
      're y',
      're x',
      're re inner',
      're last',
    ]);
    expect(rig.requests).toHaveLength(7);
  });

  test("code that goes on after its step's try has failed asks no model beside the next try", async () => {
    const found = latch();
    const tools = { a: toolOf(() => 'A') };
    const all = vi.fn(({ attempt }, ctx, settings) =>
      Promise.all([
        ctx.step('find', () => found.promise).then(() => LOOPS.generateText(sdk.ai, settings)),
        attempt < 2 && Promise.reject(new Error('again')),
      ]),
    );
    const handler = (ctx, settingsOf) => {
      const settings = settingsOf(ctx);
      return ctx.step('all', (step) => all(step, ctx, settings), { retry: { attempts: 2, baseMs: 1 } });
    };
    const rig = await agentRig(sdk, { handler, tools, answer: callThenSay(call('1', 'a')) });
    const run = await rig.begin('agent');
    await rig.clock.advance(10);
    expect(all).toHaveBeenCalledTimes(2);
    found.open();
    expect(await run.settled).toEqual({ status: 'completed', value: ['Done: A', false] });
    expect([rig.requests.length, tools.a.execute.mock.calls.length]).toEqual([2, 1]);
  });

  test('of two parallel calls, the one that was cut short does not take the record of the other', async () => {
    let execution = 0;
    const rig = await agentRig(sdk, {
      answer: ({ prompt }) => [
        ...(prompt === 'y' && execution === 1 ? [latch().promise] : []),
        `re ${prompt}`,
      ],
      handler: (ctx, settingsOf) =>
        Promise.all(
          (++execution === 1 ? ['x', 'y'] : ['y', 'x']).map((name) =>
            LOOPS.generateText(sdk.ai, settingsOf(ctx, name)),
          ),
        ),
    });
    const ended = new Promise((resolve) => rig.supervisor.on('step.ended', resolve));
    const { id } = await rig.begin('agent');
    await ended;
    await until(() => expect(rig.requests).toHaveLength(2));
    await rig.restart();
    expect((await rig.supervisor.getRun(id).settled).value).toEqual(['re y', 're x']);
    expect(rig.requests.map(({ prompt }) => prompt).sort()).toEqual(['x', 'y', 'y']);
  });

  test.each([
    ['system messages', (name) => ({ system: name })],
    ['settings', (name) => ({ seed: name.length })],
  ])('nor does one that differs from the other only in its %s', async (_, termsOf) => {
    const cut = latch();
    const asked = [];
    const model = {
      specificationVersion: 'v3',
      provider: 'mock',
      modelId: 'm',
      doStream() {},
      async doGenerate({ prompt, seed, abortSignal }) {
        const name = seed ? { 6: 'critic', 3: 'fan' }[seed] : prompt[0].content;
        if (asked.push(name) === 1) await untilAborted(abortSignal);
        const usage = { inputTokens: {}, outputTokens: {} };
        return { content: [{ type: 'text', text: name }], finishReason: {}, usage, warnings: [] };
      },
    };
    const rig = await agentRig(sdk, {
      handler: (ctx) =>
        Promise.all(
          ['critic', 'fan'].map((name) =>
            LOOPS.generateText(sdk.ai, { model: durableModel(ctx, model), prompt: 'hi', ...termsOf(name) }),
          ),
        ),
    });
    rig.supervisor.on('step.ended', cut.open);
    const { id } = await rig.begin('agent');
    await cut.promise;
    await rig.restart();
    expect((await rig.supervisor.getRun(id).settled).value).toEqual(['critic', 'fan']);
    expect(asked).toEqual(['critic', 'fan', 'critic']);
  });

  test.each(['restart', 'retry'])(
    'after a caught failure and a %s, no call gets the reply of another',
    async (how) => {
      const rig = await agentRig(sdk, {
        answer: ({ number, prompt }) => (number === 1 ? { status: 400 } : [`${number} re ${prompt}`]),
        task: { retry: { attempts: 2, baseMs: 0 } },
        async handler(ctx, settingsOf) {
          const say = (prompt) => LOOPS.generateText(sdk.ai, settingsOf(ctx, prompt));
          const first = await say('a').catch(
            async () => `then ${await say(how === 'retry' ? 'short' : 'a')}`,
          );
          await ctx.receive('go');
          if (how === 'retry' && ctx.attempt === 1) throw new Error('again');
          return [first, await say('b')];
        },
      });
      const { id } = await rig.begin('agent');
      await untilAsked(rig.supervisor, id);
      await rig.restart();
      await rig.supervisor.send(id, { type: 'go' });
      await rig.clock.advance(0);
      const expected = how === 'retry' ? ['3 re a', '4 re b'] : ['then 2 re a', '3 re b'];
      expect((await rig.supervisor.getRun(id).settled).value).toEqual(expected);
    },
  );

  test('a tool may yield, return what no store keeps, be called with an old id, and have its own time limit', async () => {
    class Order {
      total = 3;
    }
    const tools = {
      count: toolOf(async function* () {
        yield* [1, new Order()];
      }),
      hang: toolOf((_, { abortSignal }) => untilAborted(abortSignal)),
    };
    const { supervisor, begin, clock } = await agentRig(sdk, {
      tools,
      toolOptions: { steps: { hang: { timeoutMs: 50 } } },
      answer: ({ results }) =>
        [[call('0', 'count')], [call('0', 'count')], [call('0', 'hang')]][results.length] ?? [results.join()],
    });
    const run = await begin('agent');
    await until(() => expect(tools.hang.execute).toHaveBeenCalled());
    await clock.advance(50);
    expect((await run.settled).value).toMatch(/^{"total":3},{"total":3},.*timeoutMs of 50/);
    expect(
      (await collect(supervisor.follow(run.id))).map(({ step, value }) => [step, value]).slice(1, 3),
    ).toEqual([
      ['tool count 0', { total: 3 }],
      ['tool count 0 (2)', 1],
    ]);
  });
});

test.each([
  [(ctx) => durableModel(ctx, 'openai/gpt-5'), /must be a provider's model, such as/],
  [
    (ctx) => durableModel(ctx, { specificationVersion: 'v1', doGenerate() {}, doStream() {} }),
    /ai 6 or 7.*"v1"/,
  ],
  [() => durableTools({}, {}), /ctx must be the context/],
  [(ctx) => durableTools(ctx, { a: {} }, { steps: { b: {} } }), /steps.b is not an option. Use a/],
  [(ctx) => durableTools(ctx, { a: {} }, { steps: { a: { retry: {} } } }), /steps.a.retry.attempts/],
])('a mistake names its cause at once: %#', async (misuse, message) => {
  const { supervisor } = await started({ tasks: { job: (_, ctx) => misuse(ctx) } });
  await expect(supervisor.run('job')).rejects.toThrow(message);
});
