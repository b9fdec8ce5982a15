/** The latest items, in the order of their `seq`. */
export class Ring<Item extends { readonly seq: number }> {
  readonly #items: Item[] = [];
  #added = 0;

  constructor(private readonly capacity: number) {}

  /** The item that the next `add` pushes out. A hot path can refill it instead of making a new one. */
  get spare(): Item | undefined {
    return this.#items[this.#added % this.capacity];
  }

  add(item: Item): void {
    this.#items[this.#added++ % this.capacity] = item;
  }

  *newestFirst(): Generator<Item> {
    for (let back = 1; back <= this.#items.length; back++) {
      yield this.#items[(this.#added - back) % this.capacity] as Item;
    }
  }

  after(seq: number, most: number): Item[] {
    const found: Item[] = [];
    for (const item of this.newestFirst()) {
      if (item.seq <= seq || found.length === most) break;
      found.push(item);
    }
    return found;
  }
}
