interface Link<T> {
  item: T;
  before: Link<T>;
  after: Link<T>;
}

/** How many newcomers may go to the front in a row. Each turn taken by somebody else allows one more. */
const HEAD_STARTS = 8;

/** Items that take turns. Joining, leaving and taking a turn cost the same however many there are. */
export class Ring<T> {
  readonly #links = new Map<T, Link<T>>();
  #front: Link<T> | undefined;
  #headStarts = HEAD_STARTS;

  get size(): number {
    return this.#links.size;
  }

  /** Joins at the back, or leaves. With `early` it joins at the front, unless that would starve those who wait. */
  keep(item: T, member: boolean, early = false): void {
    const link = this.#links.get(item);
    if (member && !link) this.#add(item, early);
    else if (link && !member) this.#remove(link);
  }

  /** Gives the turn to the front item, which goes to the back. */
  next(): T | undefined {
    return this.#front && this.#turn(this.#front);
  }

  /** Gives the turn to the foremost of the lightest items. It stops looking at a weight of zero. */
  lightest(weigh: (item: T) => number): T | undefined {
    let best = this.#front;
    if (!best) return undefined;
    for (let link = best.after, least = weigh(best.item); link !== this.#front && least > 0; link = link.after) {
      const weight = weigh(link.item);
      if (weight < least) [best, least] = [link, weight];
    }
    return this.#turn(best);
  }

  #turn(link: Link<T>): T {
    if (this.#headStarts < HEAD_STARTS) this.#headStarts += 0.5;
    if (link === this.#front) {
      this.#front = link.after;
    } else {
      this.#remove(link);
      this.#add(link.item, false);
    }
    return link.item;
  }

  #add(item: T, early: boolean): void {
    const link = { item } as Link<T>;
    link.after = this.#front ?? link;
    link.before = this.#front?.before ?? link;
    link.before.after = link;
    link.after.before = link;
    this.#links.set(item, link);
    if (!this.#front) {
      this.#front = link;
    } else if (early && this.#headStarts >= 1) {
      this.#headStarts--;
      this.#front = link;
    }
  }

  #remove(link: Link<T>): void {
    this.#links.delete(link.item);
    link.before.after = link.after;
    link.after.before = link.before;
    if (this.#front === link) this.#front = link.after === link ? undefined : link.after;
  }
}
