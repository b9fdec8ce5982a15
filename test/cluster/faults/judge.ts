/**
 * Reads the shared log. Its lines are `effect NODE TASK JOB WHAT` from handlers, and from the operator
 * `confirmed KIND NAME` and then `ending`.
 */
export function judge(log: string, jobs: number) {
  const insidePauses: string[] = [];
  const done = new Map<string, number>();
  let pause: { kind: string; name: string } | undefined;
  let pauses = 0;
  let effects = 0;
  for (const line of log.split('\n')) {
    const [type, first = '', second = '', job, what] = line.split(' ');
    if (type === 'confirmed') pause = { kind: first, name: second };
    if (type === 'ending' && pause) {
      pauses++;
      pause = undefined;
    }
    if (type !== 'effect') continue;
    effects++;
    if (pause && { all: pause.name, node: first, task: second }[pause.kind] === pause.name)
      insidePauses.push(line);
    if (what?.endsWith('-done')) done.set(`${job} ${what}`, (done.get(`${job} ${what}`) ?? 0) + 1);
  }
  const isWhole = (n: number) => done.has(`${n} one-done`) && done.has(`${n} two-done`);
  const lostJobs = Array.from({ length: jobs }, (_, n) => n).filter((n) => !isWhole(n));
  const repeatedSteps = [...done.values()].reduce((sum, times) => sum + times - 1, 0);
  return { pauses, effects, insidePauses, lostJobs, repeatedSteps };
}
