export function median(values) {
  return [...values].sort((a, b) => a - b)[values.length >> 1];
}

/** Runs each case once per round, in turn, so that a noisy moment falls on all alike. Gives each one's median. */
export async function alternate(cases, rounds, { collects = true } = {}) {
  const samples = Object.fromEntries(Object.keys(cases).map((name) => [name, []]));
  for (let round = -1; round < rounds; round++) {
    for (const [name, measure] of Object.entries(cases)) {
      if (collects) globalThis.gc?.();
      const sample = await measure();
      // The first round warms the compiler.
      if (round >= 0) samples[name].push(sample);
    }
  }
  return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values)]));
}

/** Microseconds for each of `count` operations. */
export async function microsEach(count, work) {
  const start = performance.now();
  await work();
  return ((performance.now() - start) * 1000) / count;
}

export function figure(label, value, unit) {
  console.log(`  ${label.padEnd(58)}${value.toPrecision(3).padStart(10)} ${unit}`);
}

export function target(label, value, most, unit = 'x') {
  figure(label, value, `${unit}   (at most ${most}: ${value <= most ? 'met' : 'MISSED'})`);
}
