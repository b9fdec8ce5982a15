import type { Move, Place } from '../view-types.js';
import { contains, type Transition, transitionsTaken } from './transitions.js';

type Charts = Record<string, { plain: string; withActions: string; moves: Transition[] } | undefined>;

/** Below this scale the labels are hard to read, so the view scrolls instead. */
const READABLE = 0.8;
const MARGIN = 24;

/** What the chart is to show. */
export interface Moment {
  readonly machine: string;
  readonly place: Place | undefined;
  readonly move: Move | undefined;
}

/** A statechart that can be zoomed and dragged, and that keeps the active state in sight until it is. */
export class ChartView {
  withActions = false;
  isFollowing = true;
  isExpanded = false;
  #charts: Charts | undefined;
  #isLoading = false;
  #frame: HTMLElement | undefined;
  #svg: SVGSVGElement | undefined;
  #drawn: string | undefined;
  #lit = '';
  #scale = 1;

  constructor(private readonly redraw: () => void) {}

  show(frame: HTMLElement, { machine, place, move }: Moment): void {
    if (frame !== this.#frame) this.#adopt(frame);
    if (!this.#charts) {
      this.#load();
      return;
    }
    const chart = this.#charts[machine];
    const source = (this.withActions ? chart?.withActions : chart?.plain) ?? '';
    const isNew = source !== this.#drawn;
    if (isNew) this.#draw(frame, source);
    const lit = JSON.stringify([place, move?.seq]);
    if (!isNew && lit === this.#lit) return;
    this.#lit = lit;

    const taken = move
      ? transitionsTaken(chart?.moves ?? [], move.from.leaves, move.event, move.to.leaves)
      : [];
    const ids = taken.map(({ id }) => `${id}`);
    for (const state of frame.querySelectorAll<SVGElement>('[data-state]')) {
      const path = state.dataset.state ?? '';
      const isActive = path !== '' && place?.leaves.some((leaf) => contains(path, leaf)) === true;
      state.classList.toggle('active', isActive);
      state.classList.toggle('left', !isActive && move?.from.leaves.includes(path) === true);
    }
    for (const part of frame.querySelectorAll<SVGElement>('[data-moves]')) {
      part.classList.toggle('taken', part.dataset.moves?.split(' ').some((id) => ids.includes(id)) === true);
    }
    if (this.isFollowing) this.#bringIntoSight(isNew ? 'instant' : 'auto');
  }

  follow(): void {
    this.isFollowing = true;
    this.#setScale(Math.max(READABLE, this.#fittingScale()));
    this.#bringIntoSight('instant');
    this.redraw();
  }

  fit(): void {
    this.zoom(this.#fittingScale() / this.#scale);
  }

  zoom(factor: number): void {
    const frame = this.#frame;
    if (!frame) return;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = frame;
    const before = this.#scale;
    this.#setScale(Math.min(2, Math.max(0.1, before * factor)));
    const about = (scrolled: number, size: number) =>
      ((scrolled + size / 2) * this.#scale) / before - size / 2;
    frame.scrollTo({
      left: about(scrollLeft, clientWidth),
      top: about(scrollTop, clientHeight),
      behavior: 'instant',
    });
    this.#stopFollowing();
  }

  #load(): void {
    if (this.#isLoading) return;
    this.#isLoading = true;
    const keep = (charts: Charts) => {
      this.#charts = charts;
      this.redraw();
    };
    // After a failure, the next view tries again.
    void fetch('charts.json')
      .then(async (response) => response.ok && keep(await response.json()))
      .catch(() => {})
      .finally(() => {
        this.#isLoading = false;
      });
  }

  #adopt(frame: HTMLElement): void {
    this.#frame = frame;
    this.#drawn = undefined;
    new ResizeObserver(() => this.isFollowing && this.follow()).observe(frame);
    frame.addEventListener('pointermove', ({ buttons, movementX, movementY, pointerType }) => {
      if (buttons !== 1) return;
      if (pointerType === 'mouse') frame.scrollBy({ left: -movementX, top: -movementY, behavior: 'instant' });
      this.#stopFollowing();
    });
    frame.addEventListener('keydown', ({ key }) => /^(Arrow|Page)/.test(key) && this.#stopFollowing());
    frame.addEventListener('wheel', (event) => {
      if (!event.ctrlKey) return this.#stopFollowing();
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 400));
    });
  }

  /** `source` is a picture made by the build. Nothing of the app's is in it. */
  #draw(frame: HTMLElement, source: string): void {
    this.#drawn = source;
    this.#svg = new DOMParser().parseFromString(source, 'image/svg+xml').querySelector('svg') ?? undefined;
    frame.replaceChildren(this.#svg ?? 'There is no picture of this machine.');
    this.follow();
  }

  #stopFollowing(): void {
    this.isFollowing = false;
    this.redraw();
  }

  #fittingScale(): number {
    if (!this.#svg || !this.#frame) return 1;
    const { width, height } = this.#svg.viewBox.baseVal;
    return Math.min(
      1.1,
      (this.#frame.offsetWidth - MARGIN) / width,
      (this.#frame.offsetHeight - MARGIN) / height,
    );
  }

  #setScale(scale: number): void {
    this.#scale = scale;
    if (this.#svg) this.#svg.style.width = `${this.#svg.viewBox.baseVal.width * scale}px`;
  }

  /** Of parallel regions it follows the largest, and it takes in the state just left if both fit. */
  #bringIntoSight(behavior: ScrollBehavior): void {
    const frame = this.#frame;
    if (!frame) return;
    const weightOf = (state: Element) => state.closest('.region')?.querySelectorAll('.state').length ?? 0;
    const boxOf = (selector: string) =>
      [...frame.querySelectorAll(selector)]
        .sort((a, b) => weightOf(b) - weightOf(a))[0]
        ?.getBoundingClientRect();
    const active = boxOf('.active:is(.atomic, .final)');
    if (!active) return;
    const left = boxOf('.left') ?? active;
    const sight = frame.getBoundingClientRect();
    const shift = (start: 'left' | 'top', end: 'right' | 'bottom') => {
      const both = [Math.min(active[start], left[start]), Math.max(active[end], left[end])] as const;
      const fits = both[1] - both[0] < sight[end] - sight[start] - 2 * MARGIN;
      const [low, high] = fits ? both : [active[start], active[end]];
      const isInSight = behavior !== 'instant' && low > sight[start] + MARGIN && high < sight[end] - MARGIN;
      return isInSight ? 0 : (low + high - sight[start] - sight[end]) / 2;
    };
    frame.scrollBy({ left: shift('left', 'right'), top: shift('top', 'bottom'), behavior });
  }
}
