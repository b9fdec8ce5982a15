import { describe } from 'vitest';
import { createConsoleMachine } from '../../src/machines/console.js';
import { createSupervisorMachine } from '../../src/machines/supervisor.js';
import { examplesOf } from './examples.js';

describe('the supervisor', () => {
  const { moves, tags } = examplesOf(createSupervisorMachine());

  tags(`
    idle loading             |
    running                  | open working
    pausing paused           | working
    grace                    | closed working
    aborting closing stopped | closed`);

  moves(
    'G2: each refusal has its reason',
    `idle loading           | dispatch acquire |                         | = | refuseNotStarted
     running pausing paused | dispatch         | isBarredByHold isVetoed | = | refusePaused
     running pausing paused | dispatch         | isVetoed isQueueFull    | = | refuseVetoed
     running pausing paused | dispatch         | isQueueFull             | = | refuseQueueFull
     running pausing paused | acquire          | isGloballyHeld          | = | refusePaused
     running pausing paused | dispatch acquire |                         | = | accept
     grace aborting closing | dispatch acquire |                         | = | refuseShuttingDown
     grace                  | dispatch         | isWelcomeChild          | = | accept`,
  );

  moves(
    'G3: it is paused only between a confirmation and the next stir',
    `idle           | start      |                | loading |
     loading        | loadFailed |                | idle    |
     loading        | loaded     |                | running | startWork
     loading        | loaded     | isGloballyHeld | pausing | startWork
     running        | pause      |                | =       |
     running        | pause      | isGloballyHeld | pausing |
     pausing        | confirmed  |                | paused  |
     paused         | stirred    |                | pausing |
     pausing paused | resume     |                | =       |
     pausing paused | resume     | isGloballyFree | running |`,
  );

  moves(
    'G11: each phase of shutdown ends when work has drained or its time is over',
    `idle running pausing paused | shutdown | | grace    | beginGrace
     grace                       | elapsed  | | aborting | interruptWork
     grace aborting              | drained  | | closing  | closeStore
     aborting                    | elapsed  | | closing  | abandonWork closeStore
     closing                     | closed   | | stopped  | finish`,
  );
});

describe('the console', () => {
  const { moves, tags } = examplesOf(createConsoleMachine());

  tags(`
    idle closed                              |
    paused                                   | paused
    reading                                  | reading
    asking                                   | asking
    armed                                    | armed
    waiting                                  | busy spinner
    writing                                  | busy
    advancing                                | busy bar
    streaming.cancelling progress.cancelling | busy cancelling`);

  moves(
    'the view follows the work, also while the terminal is given up',
    `idle                         | read     | | reading        |
     reading                      | submit   | | idle           |
     idle                         | stream   | | waiting        |
     idle                         | progress | | advancing      |
     waiting advancing            | text     | | writing        |
     waiting writing              | advance  | | advancing      |
     writing                      | retry    | | waiting        |
     writing progress.cancelling  | finish   | | idle           |
     writing                      | pause    | | paused+writing | releaseTerminal
     paused+writing               | finish   | | paused         |
     paused                       | pause    | | =              | ignore
     paused                       | resume   | | idle           | takeTerminal
     idle                         | ask      | | asking         | setDraftAside
     asking                       | answered | | idle           | restoreDraft`,
  );

  moves(
    'Ctrl-C cancels the work if there is some, and otherwise exits when it comes twice',
    `waiting writing | cancel interrupt | | streaming.cancelling | cancelWork cancelJobs
     advancing       | cancel interrupt | | progress.cancelling  | cancelWork cancelJobs
     idle            | skip cancel      | | =                    | cancelJobs
     idle            | interrupt        | | armed                | cancelJobs clearDraft startExitWindow
     asking          | interrupt        | | asking+armed         | dismissQuestion cancelJobs clearDraft startExitWindow
     armed           | elapsed typed    | | idle                 | clearExitWindow
     armed           | interrupt        | | closed               | clearExitWindow shutDownApp close
     idle            | quit             | | closed               | shutDownApp close
     idle            | shutdown         | | closed               | close`,
  );
});
