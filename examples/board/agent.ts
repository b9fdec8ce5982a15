import { fileURLToPath } from 'node:url';
import type { Context } from 'holdfast';
import { runProcess } from 'holdfast/node';
import type { Card } from './cards.js';

export type Brief = Pick<Card, 'id' | 'title' | 'provider'>;

/** What costs money or changes the world. None of it may happen under a confirmed hold. */
export interface Agent {
  openSession(card: Brief, ctx: Context): Promise<string>;
  think(card: Brief, session: string, ctx: Context): Promise<unknown>;
  /** Runs the project's checks, and gives the last line of their output. */
  runChecks(card: Brief, ctx: Context): Promise<string>;
}

const SAMPLE_CHECKS = [process.execPath, fileURLToPath(new URL('checks.mjs', import.meta.url))];

/** One card's work. After an emergency stop or a restart it goes on from its last finished step. */
export async function workOn(card: Brief, agent: Agent, ctx: Context): Promise<string> {
  const session = await ctx.step('open a session', (step) => agent.openSession(card, step));
  for (const round of [1, 2, 3]) {
    ctx.progress(`thinking, round ${round} of 3`);
    await ctx.step(`think ${round}`, (step) => agent.think(card, session, step));
  }
  return ctx.step('run the checks', (step) => agent.runChecks(card, step));
}

/** The model is simulated, so the board needs no key. The command is a real process. */
export function createAgent(
  [program = '', ...args]: readonly string[] = SAMPLE_CHECKS,
  thinkMs = 700,
): Agent {
  const lastLine = (text: string) => text.trim().split(/\r?\n/).at(-1)?.slice(0, 200) ?? '';
  return {
    openSession: async ({ provider }, ctx) => `${provider}:${ctx.id}`,
    think: (_card, _session, ctx) => ctx.sleep(thinkMs),
    async runChecks({ title }, ctx) {
      const { stdout } = await runProcess(ctx, program, args, {
        env: { ...process.env, CARD_TITLE: title },
        onPause: process.platform === 'win32' ? 'finish' : 'freeze',
        onOutput: ({ text }) => ctx.progress(lastLine(text)),
      });
      return lastLine(stdout);
    },
  };
}
