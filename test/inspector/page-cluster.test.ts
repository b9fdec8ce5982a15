import { serveInspector } from 'holdfast/inspector';
import { redisStore } from 'holdfast/redis';
import { describe, expect, it, onTestFinished } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { redisTarget } from '../../src/cli/redis-target.js';
import { startProxy } from '../cluster/proxy.js';
import { eventually } from '../support/eventually.js';
import { latch } from '../support/harness.js';
import { startRedis } from '../support/redis.js';
import { touchFaults, useInspector } from './browser.js';
import { served } from './served.js';

describe.skipIf(lacksProgram('chromium') || lacksProgram('redis-server'))('the page of a cluster', () => {
  const { open, shown } = useInspector();

  /** web-1 serves the page, and reaches Redis through a cable that the test can damage. */
  async function twoNodes(leaseMs = 60_000) {
    const redis = await startRedis();
    const cable = await startProxy(redis.port);
    onTestFinished(() => redis.stop().then(cable.close));
    const node = (nodeName, terms) => ({
      store: redisStore({ url: redis.url, name: 'fleet', nodeName, leaseMs: 60_000, rejoinMs: 0, ...terms }),
    });
    const other = await served({}, node('web-2'));
    const system = await shown({}, node('web-1', { url: cable.url, leaseMs }));
    function freeze() {
      const frozen = latch();
      cable.faults.answersWaitFor = frozen.promise;
      onTestFinished(frozen.open);
      return frozen.open;
    }
    return { ...system, other, redis, node, freeze };
  }

  it('shows each node with its lease and blockers, and which serves the page', async () => {
    const { page, other, sees, press, headline, go } = await twoNodes();
    await other.begin('upload');
    await press('Pause');
    await sees('Waiting for', /upload.*in step send · on web-2/);
    await go('nodes');
    await sees('Nodes', /web-1 serves this page.*web-2 pause requested.*lease .*1 blocker: upload \(send\)/);
    other.sent.open();
    await headline('Paused');
    await sees('State', 'nothing is running on any node');
    await page.setViewportSize({ width: 390, height: 844 });
    expect(await page.evaluate(touchFaults)).toEqual([]);
  });

  it('never says that nothing is running when only its own node is paused, nor while Redis hangs', async () => {
    const { other, errors, freeze, sees, press, headline, go, page } = await twoNodes(2000);
    await other.begin('upload');
    await go('nodes');
    await press('Pause the node web-1');
    await headline('Partly paused');
    await sees('State', 'web-1 is paused. web-2 is not paused, and may be working.');
    await sees('Nodes', /web-1 serves this page paused.*web-2lease.*not held/);
    const thaw = freeze();
    await headline('Out of touch');
    await sees('State', 'web-1 starts nothing until it does. Other nodes may be working');
    expect(await page.getByRole('button', { name: /^Evict/, disabled: false }).count()).toBe(0);
    thaw();
    await headline('Partly paused');
    errors.length = 0;
  });

  it('calls a resume unknown while Redis is frozen, also after its first try has failed, until it is known', async () => {
    const { page, supervisor, clock, errors, freeze, sees, press, headline, region } = await twoNodes(4000);
    await press('Pause');
    await headline('Paused');
    const thaw = freeze();
    const [response] = await Promise.all([page.waitForResponse('**/api/resume'), press('Resume')]);
    expect((await response.json()).error.code).toBe('STORE_FAILED');
    await sees('Answers', /Resume: outcome unknown.*Redis/);
    expect(await region('State').textContent()).not.toContain('nothing is running');
    thaw();
    await eventually(() => clock.advance(1000).then(() => supervisor.status().holds.length === 0));
    await sees('Answers', 'The hold of operator on everything has ended.');
    await headline('Running');
    errors.length = 0;
  });

  it('offers to evict a dead node that blocks a pause, and asks first', async () => {
    const { node, press, answer, sees, headline, ask } = await twoNodes();
    const dead = await served({}, node('web-3', { leaseMs: 300 }));
    // On a busy machine so short a lease may have run out already.
    const run = await dead.begin('upload', undefined, { whenPaused: 'queue' });
    await eventually(() => run.status().state === 'running');
    const stopped = dead.supervisor.shutdown({ graceMs: 0, abortMs: 0 });
    await dead.clock.advance(0);
    await stopped;
    dead.errors.length = 0;
    await press('Pause');
    await sees('Waiting for', /web-3.*unreachable/);
    expect((await ask('api/evict', { node: 'web-2' })).body.error.code).toBe('INVALID_STATE');
    const [question] = await Promise.all([answer(true), press('Evict the node web-3')]);
    expect(question).toContain('only if you know that its process has ended');
    await sees('Answers', 'Evicted web-3');
    await headline('Paused');
  });

  it("says that Disable leaves the other nodes' workers running", async () => {
    const { other, go, press, sees } = await twoNodes();
    await go('machines?actor=worker:indexer');
    await press('Disable');
    await sees('Answers', 'disable on web-1 only. On other nodes it goes on as it was, until they restart.');
    expect(other.supervisor.status().workers.indexer.state).toBe('resting');
  });

  it('served by the command, pauses the cluster, is no node, and says that Redis keeps no runs', async () => {
    const { redis, other, page: own } = await twoNodes();
    await own.close();
    const target = await redisTarget({ url: redis.url, name: 'fleet', leaseMs: 60_000 });
    const inspector = await serveInspector(target.supervisor);
    onTestFinished(() => inspector.close().then(target.close));
    const { go, sees, press, headline } = await open(inspector.url);
    await press('Pause');
    await headline('Paused');
    expect((await other.supervisor.dispatch('echo')).accepted).toBe(false);
    await go('nodes');
    await sees('Nodes', /web-1 paused.*web-2 paused.*The holdfast command serves this page/);
    await go('runs');
    await sees('Runs', 'Redis keeps no runs');
    await go('machines');
    await sees('Your machines', "A node's own inspector shows them");
  });
});
