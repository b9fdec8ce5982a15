export { type AttachedQueue, type AttachQueueOptions, attachQueue } from './attach.js';
export { jobOf } from './job-of.js';
