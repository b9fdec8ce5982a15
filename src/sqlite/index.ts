export { pauseStore, readStoreStatus, resumeStore, type StoreStatus } from './offline.js';
export { type SqliteStore, type SqliteStoreOptions, sqliteStore } from './store.js';
