import { PassThrough, Writable } from 'node:stream';
import { createConsole } from 'holdfast/console';
import { onTestFinished, vi } from 'vitest';
import { started } from '../support/harness.js';

/** A console on streams in memory, under a supervisor on the test clock. */
export async function attached({ isTTY = true, ui: options = {}, ...supervisorOptions } = {}) {
  vi.stubEnv('TERM', 'xterm');
  vi.stubEnv('NO_COLOR', '');
  onTestFinished(() => void vi.unstubAllEnvs());
  const system = await started(supervisorOptions);
  const writes = [];
  const input = Object.assign(new PassThrough(), { isTTY, isRaw: false });
  input.setRawMode = (isRaw) => Object.assign(input, { isRaw });
  const output = new Writable({
    decodeStrings: false,
    write(text, _, done) {
      writes.push(text);
      done();
    },
  });
  Object.assign(output, { isTTY, columns: 120 });
  const ui = createConsole(system.supervisor, { input, output, signals: false, ...options });
  await system.flush();
  return {
    ...system,
    ui,
    input,
    output,
    written: () => writes.join(''),
    /** What was drawn last. */
    frame: () => writes.at(-1),
    async type(keys) {
      input.write(keys);
      await system.flush();
    },
  };
}
