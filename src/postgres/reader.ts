import { HoldfastError, messageOf } from '../base/errors.js';
import type { ProgressChunk } from '../base/records.js';
import { Rounds } from '../cluster/rounds.js';
import type { CensusRow, Fetched, Fleet, Transaction } from '../runtime/extension.js';
import type { Database } from './database.js';
import { fetchedOf, needOf, type RunRow, termsIn } from './rows.js';
import { brief } from './wire.js';

/** Reads any node's records. It locks nothing. */
export class Reader {
  /** Handles and sends ask for many at once. */
  readonly #heads = new Rounds(async (ids: readonly string[]) => {
    return new Map((await this.#read([...new Set(ids)], false)).map((record) => [record.id, record]));
  });

  constructor(
    private readonly database: Database,
    readonly decode: (encoded: unknown) => unknown,
  ) {}

  async read(ids: readonly string[], depth: 'head' | 'whole', within?: Transaction): Promise<Fetched[]> {
    if (ids.length === 0) return [];
    if (depth === 'whole' || within) return this.#read(ids, depth === 'whole', within);
    const heads = await this.#heads.join(ids);
    return ids.flatMap((id) => heads.get(id) ?? []);
  }

  /**
   * The settled children that these runs' children will go on from, and theirs, at any depth. Also the heads of
   * their settled ancestors, whose inputs and steps the bound on a claim's size does not count.
   * A round waits for this, so it must not queue for a pool that the app's transactions may have filled.
   */
  async earlierOf(records: readonly Fetched[]): Promise<Fetched[]> {
    const earlier = new Map<string, Fetched>();
    const stepsOf = (some: readonly Fetched[]) =>
      some.flatMap(({ steps = [] }) => steps).filter(({ status }) => status !== 'completed');
    const read = async (ids: readonly string[], isWhole: boolean) => {
      const rows = await this.database.renew<RunRow[]>('read_runs', { ids: ids.map(brief), isWhole });
      const found = rows.map(fetchedOf);
      for (const record of found) if (!earlier.has(record.id)) earlier.set(record.id, record);
      return found;
    };
    let ids = stepsOf(records).flatMap(({ details }) => details.retryOf ?? []);
    while (ids.length > 0) {
      ids = stepsOf(await read(ids, true))
        .flatMap(({ details }) => details.childId ?? [])
        .filter((id) => !earlier.has(id));
    }
    const known = new Set(records.map(({ id }) => id));
    const unknownAbove = (some: readonly Fetched[]) =>
      some
        .flatMap(({ parent, rootId }) => (parent ? [parent.id, rootId ?? parent.id] : []))
        .filter((id) => !known.has(id) && known.add(id));
    for (ids = unknownAbove(records); ids.length > 0; ) ids = unknownAbove(await read(ids, false));
    return [...earlier.values()];
  }

  async list({ task, tag, ...query }: Parameters<Fleet['list']>[0]): Promise<Fetched[]> {
    const rows = await this.database.call<RunRow[]>('list_runs', {
      ...query,
      task: task && brief(task),
      tag: tag && brief(tag),
    });
    return rows.map(fetchedOf);
  }

  async progress(id: string, after: number): ReturnType<Fleet['readProgress']> {
    const page = await this.database.call<{ isSettled: boolean; chunks: string[] } | undefined>(
      'read_progress',
      { id: brief(id), after },
    );
    return (
      page && {
        isSettled: page.isSettled,
        chunks: page.chunks.map((text) => JSON.parse(text) as ProgressChunk),
      }
    );
  }

  async census(): Promise<CensusRow[]> {
    const rows = await this.database.call<(Omit<CensusRow, 'needs'> & { needs: string[] })[]>('census', {});
    return rows.map((row) => ({ ...row, needs: row.needs.map(needOf), rootId: termsIn(row.rootId).id }));
  }

  async #read(ids: readonly string[], isWhole: boolean, within?: Transaction): Promise<Fetched[]> {
    return (await this.database.call<RunRow[]>('read_runs', { ids: ids.map(brief), isWhole }, within)).map(
      fetchedOf,
    );
  }
}

export function decoding(decode: (text: string) => unknown): (encoded: unknown) => unknown {
  return (encoded) => {
    try {
      return decode(encoded as string);
    } catch (cause) {
      throw new HoldfastError('STORE_CORRUPT', `A value in PostgreSQL cannot be read: ${messageOf(cause)}`, {
        cause,
      });
    }
  };
}
