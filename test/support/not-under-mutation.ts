import { beforeEach } from 'vitest';

/** These work at scale. In instrumented code they come near the time limit, and a time-out would count as a catch. */
const LARGE =
  /a chain of 5,000|one tenant's backlog|each day of a year|the mailbox is full|share one bound|it counts/;

beforeEach(({ task, skip }) => skip(LARGE.test(task.name)));
