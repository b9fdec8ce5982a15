export { type AttachedQueue, type AttachQueueOptions, attachQueue } from './attach.js';
