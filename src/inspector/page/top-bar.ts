import { h, type Tag, t } from './dom.js';
import type { Session } from './session.js';
import { button } from './widgets.js';

const ENDINGS = ['completed', 'failed', 'cancelled', 'interrupted'];
const THEME_KEY = 'holdfast-theme';
const { dataset } = document.documentElement;

export const isEnding = (state: string) => ENDINGS.includes(state);

/** A browser may refuse storage, and then the choice lasts as long as the page. */
function withStorage(use: (storage: Storage) => void): void {
  try {
    use(localStorage);
  } catch {}
}

export function restoreTheme(): void {
  withStorage((storage) => Object.assign(dataset, { theme: storage.getItem(THEME_KEY) ?? '' }));
}

export function topBar(session: Session): Tag {
  const { view, isStale } = session;
  const isDark = dataset.theme
    ? dataset.theme === 'dark'
    : matchMedia('(prefers-color-scheme: dark)').matches;
  const other = isDark ? 'light' : 'dark';
  const switchTheme = () => {
    dataset.theme = other;
    withStorage((storage) => storage.setItem(THEME_KEY, other));
    session.redraw();
  };
  const totals = ENDINGS.map((state) => {
    return t('span', t('b', (view?.runCounts[state] ?? 0).toLocaleString('en')), ` ${state}`);
  });
  return t(
    'header.top',
    h('img', { src: 'icon.svg', alt: '', width: 22, height: 22 }),
    t('h1', 'holdfast'),
    t('span.host', location.host),
    t('div.totals', view && totals),
    view?.readOnly && t('span.chip.quiet', 'Read-only'),
    t(`span.link.${isStale ? 'bad' : 'busy'}`, isStale ? 'Reconnecting' : view ? 'Live' : 'Connecting'),
    button(isDark ? 'Light' : 'Dark', switchTheme, { key: 'theme', 'aria-label': `Use the ${other} theme` }),
  );
}
