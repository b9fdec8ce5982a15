import type { PauseOptions } from 'holdfast';

export const cardTag = (id: number) => `card:${id}`;
export const providerTag = (provider: string) => `provider:${provider}`;

export type Terms = PauseOptions<never, never> & { readonly owner: string };

/** The board's four controls. Each is a hold of its own, so ending one never ends another. */
export const HOLDS = {
  stop: { owner: 'emergency stop', mode: 'abort' },
  drain: { owner: 'drain', mode: 'drain' },
  card: (id: number) => ({ owner: 'card pause', scope: { tag: cardTag(id) } }),
  provider: (name: string) => ({ owner: 'provider hold', scope: { tag: providerTag(name) } }),
} as const satisfies Record<string, Terms | ((name: never) => Terms)>;
