import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it, onTestFinished, vi } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { openTerminal } from '../console/tmux.js';
import { ON_DIST } from '../support/commands.js';
import { eventually } from '../support/eventually.js';
import { folderWith, NOTES } from './folders.js';
import { serveModel } from './model-server.js';

// A test here starts up to four processes, one after another.
vi.setConfig({ testTimeout: 400_000 });

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const MAIN = ['--import', 'tsx', 'examples/assistant/main.ts'];
const TOUR =
  /Indexed 2 notes.*garden.txt:1.*Paused by operator.*Refused: paused by operator.*Resumed.*Shutting down/s;

/** One user's machine. `start` runs the assistant with closed input, or with a pipe if it is given `input`. */
function machine() {
  const [notes, home] = [folderWith(NOTES), folderWith()];
  const env = { ...process.env, XDG_DATA_HOME: home, OPENAI_MODEL: '' };
  function start({
    input = undefined,
    args = [notes],
    command = [process.execPath, ...MAIN],
    cwd = ROOT,
  } = {}) {
    const stdio = [input === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'];
    const child = spawn(command[0], [...command.slice(1), ...args], {
      cwd,
      env: { ...env, ...(command[0] !== 'npm' && ON_DIST) },
      stdio,
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    const seen = { out: '', err: '' };
    child.stdout.on('data', (chunk) => Object.assign(seen, { out: seen.out + chunk }));
    child.stderr.on('data', (chunk) => Object.assign(seen, { err: seen.err + chunk }));
    if (typeof input === 'string') child.stdin.end(input);
    return { child, seen, ended: once(child, 'close').then(([code]) => ({ code, ...seen })) };
  }
  async function printed(options) {
    const { code, out, err } = await start(options).ended;
    expect({ code, err }).toEqual({ code: 0, err: '' });
    return out;
  }
  return { notes, home, start, printed };
}

it('npm start takes a folder relative to where it was typed, and answers piped lines in order', async () => {
  const { notes, home, printed } = machine();
  const command = ['npm', '--prefix', ROOT, '--silent', '--ignore-scripts', 'start', '--'];
  const input = '\uFEFFstarter\r\n\n/pause\nbaking\n/resume\nbaking';
  expect(await printed({ command, args: ['kitchen'], cwd: notes, input })).toMatch(
    /Mode: passages.*\nbread.md:5.*Refused: paused by operator.*\nbread.md:9/s,
  );
  expect(readdirSync(notes, { recursive: true }).sort()).toEqual([
    'garden.txt',
    'kitchen',
    'kitchen/bread.md',
  ]);
  expect(readdirSync(join(home, 'holdfast-assistant'))).toEqual([expect.stringMatching(/^kitchen-/)]);
});

it('a pause outlives its session, stays with its folder, and neither stops the tour nor is ended by it', async () => {
  const { printed } = machine();
  await printed({ input: '/pause\n' });
  expect(await printed()).toMatch(TOUR);
  expect(await printed({ args: [folderWith()], input: 'starter\n' })).toMatch(
    /no Markdown or text files.\nNothing in/,
  );
  expect(await printed({ input: 'starter\n/resume\nstarter\n' })).toMatch(
    /Still paused from an earlier session, by operator.*Refused.*Resumed.*Feed the starter/s,
  );
});

it('prints a working inspector address, lets a second assistant work, and tours when its pipe ends empty', async () => {
  const { start, printed } = machine();
  const first = start({ input: null });
  const url = new URL(await eventually(() => /Inspector: (\S+)\n/.exec(first.seen.out)[1]));
  const headers = { authorization: `Bearer ${url.searchParams.get('token')}` };
  const status = await (await fetch(new URL('api/status', url), { headers })).json();
  expect(Object.keys(status.workers)).toEqual(['indexer', 'summariser', 'conversation', 'keywords']);
  expect(await printed({ input: 'starter\n' })).toMatch(/Another assistant is open.*Feed the starter/s);
  first.child.stdin.end();
  expect(await first.ended).toEqual({ code: 0, out: expect.stringMatching(TOUR), err: '' });
});

it('a missing folder is one clear error', async () => {
  const { notes, start } = machine();
  expect(await start({ args: [join(notes, 'nope')] }).ended).toEqual({
    code: 1,
    out: '',
    err: `The notes folder ${notes}/nope does not exist.\nUsage: npm start -- [folder of notes]\n`,
  });
});

it.skipIf(lacksProgram('tmux'))(
  'on a terminal, Ctrl-C, Esc, /edit and /exit do what /help says',
  async () => {
    const { notes, home } = machine();
    const { env, replies, requests } = await serveModel();
    replies.answer = (reply, nth) => (nth === 1 ? reply.part('Half of it') : reply.whole('All of it.'));
    replies.keywords = (reply) => reply.refuse(429, '100');
    const EDITOR = join(home, 'editor');
    writeFileSync(EDITOR, '#!/bin/sh\necho "from the editor" > "$1"\n', { mode: 0o755 });
    const terminal = await openTerminal({ columns: 120, env: { ...env, XDG_DATA_HOME: home, EDITOR } });
    terminal.enter(
      `cd '${ROOT}' && '${process.execPath}' ${MAIN.join(' ')} '${notes}'; echo "ended with $?"`,
    );
    await terminal.sees('Indexed 2 notes');
    terminal.enter('starter');
    await terminal.sees('Half of it');
    terminal.press('C-c');
    await terminal.sees('The answer was cancelled.');
    terminal.enter('/edit');
    await terminal.sees(/All of it.*polishing… \(Esc to skip\)/s);
    expect(requests[1].body.messages[1].content).toBe('from the editor');
    terminal.press('Escape');
    await eventually(() => expect(terminal.text()).not.toMatch('polishing'));
    terminal.enter('/exit');
    await terminal.endsWith('> /exit', 'ended with 0', '$');
  },
);
