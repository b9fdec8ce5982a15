const LANE_NAMES = { backlog: 'Backlog', todo: 'To do', doing: 'Doing', done: 'Done' };
const find = (selector) => document.querySelector(selector);
/** Elements are made once and then updated, so that a redraw never takes a click or the focus away. */
const cards = new Map();
const toggles = [];
const lanes = {};

function make(tag, parent, text = '') {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

async function call(method, path, body) {
  find('#problem').textContent = '';
  const response = await fetch(path, { method, body: body && JSON.stringify(body) }).catch(() => undefined);
  if (response?.ok) return;
  const { error, holds = [], reason } = (await response?.json()) ?? { error: 'The board does not answer.' };
  const owners = holds.map(({ owner }) => owner).join(', ');
  find('#problem').textContent = error ?? `Refused: ${reason}${owners && ` by ${owners}`}.`;
}

function addToggle(parent, label, path, isMine) {
  const button = make('button', parent, label);
  button.onclick = () => call(button.ariaPressed === 'true' ? 'DELETE' : 'PUT', path);
  toggles.push((holds) => {
    const hold = holds.find(isMine);
    button.ariaPressed = String(hold !== undefined);
    button.dataset.state = hold ? (hold.confirmed ? 'paused' : 'pausing') : '';
    setText(button, hold ? `${label}: ${hold.confirmed ? 'confirmed' : 'requested'} (release)` : label);
  });
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function setUp(board) {
  for (const lane of board.lanes) {
    lanes[lane] = make('section', find('main'));
    lanes[lane].ariaLabel = make('h2', lanes[lane], LANE_NAMES[lane]).textContent;
  }
  const controls = find('#controls');
  for (const name of board.providers) {
    make('option', find('form select'), name);
    addToggle(
      controls,
      `Hold ${name}`,
      `/providers/${name}/hold`,
      ({ scope }) => scope?.tag === `provider:${name}`,
    );
  }
  addToggle(controls, 'Drain', '/drain', ({ owner }) => owner === 'drain');
  addToggle(controls, 'Emergency stop', '/stop', ({ owner }) => owner === 'emergency stop');
  find('form').onsubmit = (event) => {
    event.preventDefault();
    void call('POST', '/cards', Object.fromEntries(new FormData(event.target)));
    event.target.reset();
  };
}

function addCard({ id, title, lane }) {
  const article = make('article', lanes[lane]);
  make('h3', article, title);
  const line = make('p', article);
  const buttons = make('div', article);
  const select = make('select', buttons);
  select.ariaLabel = 'Lane';
  for (const [value, name] of Object.entries(LANE_NAMES))
    select.add(new Option(name, value, false, value === lane));
  select.onchange = () => call('POST', `/cards/${id}/move`, { lane: select.value });
  make('button', buttons, 'Run').onclick = () => call('POST', `/cards/${id}/run`);
  addToggle(buttons, 'Pause', `/cards/${id}/hold`, ({ scope }) => scope?.tag === `card:${id}`);
  cards.set(id, { article, line, select });
  return cards.get(id);
}

function draw(board) {
  if (toggles.length === 0) setUp(board);
  for (const card of board.cards) {
    const { article, line, select } = cards.get(card.id) ?? addCard(card);
    if (article.parentNode !== lanes[card.lane]) {
      lanes[card.lane].append(article);
      select.value = card.lane;
    }
    article.dataset.state = card.state ?? '';
    setText(line, [card.provider, card.state, card.progress ?? card.note].filter(Boolean).join(' · '));
  }
  for (const update of toggles) update(board.holds);
  drawState(
    board.state,
    board.state === 'pausing' ? `pausing, ${board.blockers.length} still busy` : board.state,
  );
}

function drawState(state, text) {
  find('#state').dataset.state = state;
  setText(find('#state'), text);
}

for (;;) {
  const board = await fetch('/board')
    .then((response) => response.json())
    .catch(() => undefined);
  if (board?.cards) draw(board);
  else drawState('', 'not connected');
  await new Promise((resolve) => setTimeout(resolve, 200));
}
