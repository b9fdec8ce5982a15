import type { Blocker, HoldInfo } from '../base/vocabulary.js';

/** A failure as it travels. `code` is a `HoldfastError`'s, or one of the server's own. */
export interface WireError {
  readonly code: string;
  readonly message: string;
  readonly blockers?: readonly Blocker[];
  readonly known?: readonly string[];
  readonly path?: string;
}

type Waiting = {
  readonly type: 'waiting';
  readonly blockers: readonly Blocker[];
  readonly blockerCount: number;
};
type Failed = { readonly type: 'error'; readonly error: WireError };

/** One line of the answer to `api/pause`. */
export type PauseLine =
  { readonly type: 'requested' | 'confirmed'; readonly hold: HoldInfo } | Waiting | Failed;

/** One line of the answer to `api/exec`. */
export type ExecLine =
  | { readonly type: 'requested'; readonly id: string; readonly leaseMs: number }
  | { readonly type: 'held' | 'released' }
  | Waiting
  | Failed;

/** The answer to `api/exec/renew`. */
export interface Renewal {
  /** In a cluster: how long the other nodes keep the hold if this one stops now. */
  readonly clusterLeaseMs?: number;
}

export type WorkerAction = 'wake' | 'cancel' | 'start' | 'stop' | 'enable' | 'disable';
