import { createRunMachine } from '../../src/machines/run.js';
import { examplesOf } from './examples.js';

const { moves, tags } = examplesOf(createRunMachine());

tags(`
  accepting delayed retrying settling.failed completed discarded |
  queued                                                         | ready
  running                                                        | open executing flowing
  pausing                                                        | open executing held
  paused                                                         | open held
  waiting                                                        | open
  standingBy                                                     | open standingBy
  resuming                                                       | open ready
  closing timingOut aborting interrupting cancelling             | open unwinding
  withheld                                                       | held`);

moves(
  'a run waits for the store, its delay and the gate',
  `accepting                 | admit   |            | queued     |
   accepting                 | admit   | isDelayed  | delayed    | startTimer
   accepting                 | admit   | hasOutcome | withheld   | recordWithheld
   accepting settling.failed | discard |            | discarded  |
   delayed retrying          | due     |            | queued     | clearTimer
   queued                    | begin   |            | =          |
   queued                    | begin   | isFree     | running    | openAttempt`,
);

moves(
  'G3: a hold parks or aborts an attempt, wherever it is',
  `running pausing paused waiting standingBy resuming | pause    |                | =          |
   running pausing paused waiting standingBy resuming | pause    | mustAbort      | aborting   | signalAbort
   running                                            | pause    | mustPark       | pausing    | watchForQuiet
   waiting resuming                                   | pause    | mustPark       | paused     |
   running                                            | withdraw |                | aborting   | signalAbort
   running                                            | quiet    | needsSlot      | =          |
   running                                            | quiet    |                | waiting    |
   running pausing                                    | quiet    | awaitsOnlyTurn | standingBy |
   pausing                                            | quiet    |                | paused     |`,
);

moves(
  'G10: it goes on when it is free, and takes a slot only if it needs one',
  `pausing            | resume |                | =          |
   pausing            | resume | mayGoOn        | running    | goOn
   paused withheld    | resume | mustPark       | =          |
   paused             | resume | needsSlot      | resuming   |
   paused             | resume | awaitsOnlyTurn | standingBy |
   paused             | resume |                | waiting    |
   waiting standingBy | ready  |                | resuming   |
   standingBy         | ready  | mustPark       | paused     |
   resuming           | begin  |                | =          |
   resuming           | begin  | mayGoOn        | running    | goOn`,
);

moves(
  'G6: an attempt ends in a retry, a withheld outcome or a delivered one, and an abort in none of them',
  `running                   | returned |              | closing            |
   running                   | timeout  |              | timingOut          | signalTimeout
   running closing timingOut | unwound  | mayRetry     | retrying           | announceRetry spendAttempt recordRest startTimer
   running closing timingOut | unwound  | mustWithhold | withheld           | recordWithheld
   running closing timingOut | unwound  | hasFailed    | settling.failed    | recordResult
   running closing           | unwound  |              | settling.completed | recordResult
   aborting                  | unwound  | mayRetry     | queued             | recordRest
   withheld | resume cancel shutdown interrupt abandon |           | settling.completed | recordResult
   withheld | resume cancel shutdown interrupt abandon | hasFailed | settling.failed    | recordResult`,
);

moves(
  'G8: a cancel wins over whatever else is ending the attempt',
  `queued                                                 | cancel  | | settling.cancelled | recordCancelled
   running paused closing timingOut aborting interrupting | cancel  | | cancelling         | recordCancel signalCancel
   cancelling                                             | cancel  | | =                  |
   cancelling                                             | unwound | | settling.cancelled | recordCancelled`,
);

moves(
  'G9: under a whilePaused body, requests are remembered',
  `queued paused                     | cancel             | isSealed           | = | remember recordCancel cancelChildren
   withheld                          | cancel             | isSealed           | = | remember
   queued paused standingBy withheld | shutdown interrupt | isSealed           | = | remember
   paused standingBy                 | pause              | isSealed mustAbort | = | remember`,
);

moves(
  'G11: shutdown gives the grace only to a run that is executing or waiting',
  `queued                     | shutdown interrupt abandon |                     | settling.interrupted | recordInterrupted
   running waiting            | shutdown                   |                     | =                    |
   paused standingBy resuming | shutdown                   |                     | interrupting         | signalShutdown
   running aborting           | interrupt                  |                     | interrupting         | signalShutdown
   closing timingOut          | interrupt                  |                     | interrupting         | signalShutdown
   closing timingOut          | interrupt                  | isStopping          | =                    |
   pausing                    | quiet                      | isStopping          | interrupting         | signalShutdown
   running             | quiet                      | isStopping awaitsOnlyTurn  | interrupting         | signalShutdown
   aborting interrupting      | unwound                    | isStopping          | settling.interrupted | recordInterrupted
   running cancelling         | abandon                    |                     | settling.interrupted | recordInterrupted
   running | unwound | mayRetry isStopping | settling.interrupted | announceRetry spendAttempt recordRest startTimer clearTimer recordInterrupted`,
);

moves(
  'G8: a cancel replaces an interruption, unless the run has yet to unwind',
  `settling.interrupted | cancel |               | settling.cancelled | recordCancelled
   settling.interrupted | cancel | isLeftWaiting | =                  | recordPendingCancel`,
);

moves(
  'G7: it settles as it was recorded',
  `settling.completed   | recorded abandon | | completed   | settle
   settling.failed      | recorded abandon | | failed      | settle
   settling.cancelled   | recorded abandon | | cancelled   | settle
   settling.interrupted | recorded abandon | | interrupted | settle`,
);
