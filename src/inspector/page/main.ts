import { actorTree } from './actors.js';
import { banner, verdictOf } from './banner.js';
import { ChartView } from './chart-view.js';
import { patch, t } from './dom.js';
import { eventLog } from './log.js';
import { Session } from './session.js';
import { momentOf, stage } from './stage.js';
import { timeline } from './timeline.js';
import { restoreTheme, topBar } from './top-bar.js';

const app = document.getElementById('app') as HTMLElement;
const session = new Session(redraw);
const chart = new ChartView(redraw);
let isDue = false;

function redraw(): void {
  // A hidden tab gets no frames, and its title is all that shows of it.
  document.title = `${verdictOf(session).headline} · holdfast`;
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function draw(): void {
  isDue = false;
  const { view, isStale } = session;
  const panels = view && [
    actorTree(session, view),
    stage(session, view, chart),
    eventLog(session),
    timeline(session, view),
  ];
  patch(app, [topBar(session), t(isStale ? 'main.page.stale' : 'main.page', banner(session), panels)]);
  const frame = app.querySelector<HTMLElement>('.frame');
  if (frame) chart.show(frame, momentOf(session));
}

restoreTheme();
addEventListener('keydown', ({ key }) => key === 'Escape' && session.showLive());
addEventListener('visibilitychange', () => session.refresh());
// Going stale is the absence of news, so nothing else would draw it.
setInterval(() => session.isStale && redraw(), 250);
redraw();
void session.follow();
