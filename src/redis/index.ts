export { type ClusterClient, connectCluster } from './operator.js';
export type { ClusterOptions, RedisStoreOptions } from './options.js';
export { redisStore } from './store.js';
