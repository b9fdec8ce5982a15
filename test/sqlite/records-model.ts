const isSettled = (run) => run.settledAt !== undefined;
const rootOf = (run) => run.rootId ?? run.id;

/** What `Records` must answer, worked out the slow and plain way. Nothing is ever removed. */
export class RecordsModel {
  runs = [];
  settled = 0;

  constructor(limits, host) {
    Object.assign(this, limits, { host });
  }

  keeps(run) {
    if (!isSettled(run)) return true;
    const isYoung = run.settledAt >= this.host.time - this.keepSettledMs;
    if (isYoung && run.place > this.settled - this.keepSettled) return true;
    if (this.unsettled.some((each) => each.suspension && each.root === (run.root ?? run))) return true;
    return !!run.root && run.root.status !== 'completed' && this.keeps(run.root);
  }

  get kept() {
    return this.runs.filter((run) => this.keeps(run));
  }

  get unsettled() {
    return this.runs.filter((run) => !isSettled(run));
  }

  find(id) {
    return this.kept.findLast((run) => run.id === id);
  }

  awake() {
    const roots = this.unsettled.filter((run) => run.status === 'awake').map(rootOf);
    return this.unsettled.filter((run) => roots.includes(rootOf(run)));
  }

  familyOf(id) {
    return this.unsettled.filter((run) => run.id === id || run.rootId === id);
  }

  list({ status, task, tag, since = -Infinity, until = Infinity }) {
    return this.kept
      .filter((run) => (status ?? run.status) === run.status && (task ?? run.task) === run.task)
      .filter(
        (run) =>
          (tag === undefined || run.tags.includes(tag)) && run.acceptedAt >= since && run.acceptedAt < until,
      )
      .sort((a, b) => b.acceptedAt - a.acceptedAt || b.order - a.order);
  }

  restart() {
    for (const run of this.unsettled) {
      if (run.isExecuting) run.crashes++;
      run.isExecuting = false;
    }
  }

  apply(change) {
    if (change.type === 'run.add') {
      const { run, retryOf = { steps: [], messages: [] } } = change;
      const fresh = { status: 'awake', attempt: 1, hasBegun: false, crashes: 0, root: this.find(run.rootId) };
      Object.assign(this.find(retryOf.id) ?? {}, { retriedAs: run.id });
      this.runs.push({ ...run, ...fresh, steps: retryOf.steps, messages: retryOf.messages });
      return;
    }
    const run = this.unsettled.find(({ id }) => id === change.id);
    if (!run) return;
    if (change.type !== 'run.message') Object.assign(run, { status: 'awake', wakeAt: undefined });
    Object.assign(run, this.#effectOf(change, run));
  }

  #effectOf(change, run) {
    const now = this.host.time;
    const { path, status, value, details, received, outcome, attempt, dueAt, wakeAt, suspension } = change;
    const emptied = (part) => ({ ...part, value: undefined });
    switch (change.type) {
      case 'run.begin':
        return { hasBegun: true, isExecuting: true, dueAt: undefined, startedAt: run.startedAt ?? now };
      case 'run.step':
        return {
          crashes: status === 'completed' ? 0 : run.crashes,
          steps: [
            ...run.steps.filter((step) => step.path !== path && !change.dropped?.includes(step.path)),
            { path, status, value, details },
          ],
          messages: run.messages
            .filter(({ number, id }) => number !== received || id !== undefined)
            .map((message) => (message.number === received ? emptied(message) : message)),
        };
      case 'run.message':
        return { messages: [...run.messages, change.message] };
      case 'run.rest':
        return { isExecuting: false, crashes: attempt === run.attempt ? run.crashes : 0, attempt, dueAt };
      case 'run.withhold':
        return { isExecuting: false, withheld: outcome };
      case 'run.cancel':
        return { cancel: run.cancel ?? outcome };
      case 'run.suspend':
        return { status: 'suspended', isExecuting: false, crashes: 0, wakeAt, suspension };
      default:
        return {
          ...{ status, outcome, settledAt: now, place: ++this.settled },
          ...{ dueAt: undefined, withheld: undefined, cancel: undefined, suspension: undefined },
          ...(status === 'completed' && {
            input: undefined,
            steps: run.steps.map((step) =>
              step.status === 'failed' || step.path === '/#state' ? step : emptied(step),
            ),
            messages: run.messages.map(emptied),
          }),
        };
    }
  }
}

export function recordOf(run) {
  if (!run) return undefined;
  const { root: _r, place: _p, isExecuting: _e, wakeAt: _w, steps: _s, messages: _m, ...record } = run;
  return record;
}

export function summaryOf(run) {
  const { input: _i, withheld: _w, cancel: _c, outcome: _o, ...summary } = recordOf(run);
  return summary;
}
