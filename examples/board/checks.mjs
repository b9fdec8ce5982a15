// Stands in for a project's test suite: a process that takes a few seconds and reports as it goes.
import { setTimeout as sleep } from 'node:timers/promises';

const CHECKS = 40;
for (let check = 1; check <= CHECKS; check++) {
  console.log(`check ${check} of ${CHECKS}`);
  await sleep(200);
}
console.log(`${CHECKS} checks passed`);
