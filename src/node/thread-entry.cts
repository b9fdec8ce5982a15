// This one file is CommonJS because piscina loads it with `require`. Node aborts the whole process
// if a thread is terminated while it is requiring an ES module, and `import()` has no such fault.
const loading = import('./thread-job.js');

export = async (job: import('./thread-protocol.js').ThreadJob) => (await loading).runJob(job);
