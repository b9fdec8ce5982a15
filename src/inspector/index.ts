export { createInspectorHandler, type InspectorHandler, type InspectorHandlerOptions } from './handler.js';
export type { InspectorServer } from './listen.js';
export { type ServeInspectorOptions, serveInspector } from './server.js';
export { serveXStateFeed, type XStateFeedOptions } from './xstate-feed.js';
