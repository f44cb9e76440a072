// Asks the daemon once a second, and keeps what the user chose in the address, so that a view can be sent as a link.

import {RateChart} from './charts.js';
import {bitRate, dateTime, duration, element as e, perSecond, percent, plural, show, whole} from './format.js';
import * as views from './views.js';

const REFRESH_MS = 1000;
const PATIENCE_MS = 8000;
const TYPING_MS = 200;
const LEAST_FINDINGS = 2;
const FIRST_FINDINGS = 10;
const FIRST_ROWS = 50;
const MOST_ROWS = 1000;
const MOST_SAMPLES = 300;

const byId = (id) => document.getElementById(id);
const charts = {
  bytes: new RateChart('chart-bytes', bitRate),
  ce: new RateChart('chart-ce', perSecond),
  cnp: new RateChart('chart-cnp', perSecond),
  detail: new RateChart('chart-detail', bitRate),
};

let chosen = new URLSearchParams();
let findingLimit = null; // Until the user asks for more.
let rowLimit = FIRST_ROWS;
let table = {}; // The rows that are shown, and the query that they answer.
let pointerInTable = false;
let clickedKey = null;
let detail = {};
let lastHeard = null;
let round = 0;
let timer;

// An answer with `error` is the daemon's refusal. No answer at all throws.
async function ask(view, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  const response = await fetch(`api/${view}?${new URLSearchParams(given)}`, {signal: AbortSignal.timeout(PATIENCE_MS)});
  return response.json();
}

function showVerdict([tone, text], host) {
  byId('verdict').className = `pill ${tone}`;
  show('verdict', text);
  document.title = [text, host, 'rocesniffd'].filter(Boolean).join(' · ');
}

function showStatus(status, {samples}) {
  const now = status.per_second;
  const figure = (key, format) =>
    (status.estimated.includes(key) ? [`≈ ${format(now[key])}`, views.pill('warning', 'estimate')] : [format(now[key])]);
  showVerdict(views.verdict(status), status.host);
  show('host', status.host);
  show('about', `version ${status.version} · up ${duration(Math.round(status.uptime_seconds))} · ${status.cpu.cores.toFixed(2)} cores`);
  show('banners', views.banners(status));
  show('now-bytes', figure('bytes', bitRate));
  show('now-ce', figure('ce', perSecond));
  show('now-cnp', figure('cnp', perSecond));
  show('marked', now.packets > 0 && `${percent(now.ce / now.packets)} of packets`);
  show('ports', views.portTable(status));

  const line = (label, colour, key, value = (sample) => sample[key]) =>
    ({label, colour, value, estimated: (sample) => sample.estimated.includes(key)});
  const byDirection = (key) => {
    const [received, sent] = [`rx_${key}`, `tx_${key}`];
    const directed = samples.some((sample) => sample[received] + sample[sent] > 0);
    const rest = (sample) => Math.max(0, Math.floor(sample[key] - sample[received] - sample[sent]));
    if (!directed) return [line('All', 'third', key)];
    const lines = [line('Received', 'accent', received), line('Sent', 'second', sent)];
    return samples.some(rest) ? [...lines, line('Other', 'third', key, rest)] : lines;
  };
  for (const key of ['bytes', 'cnp']) {
    const lines = byDirection(key);
    show(`ways-${key}`, lines.length > 1 && lines.map((each) => e('span', {class: `key ${each.colour}`}, each.label)));
    charts[key].draw(samples, lines);
  }
  charts.ce.draw(samples, [line('CE marks', 'warning', 'ce')]);
}

function showFindings({error, findings, matched}) {
  if (error) return;
  const shown = findingLimit ? findings : findings.filter((each, i) => each.recent_problem || i < LEAST_FINDINGS);
  show('findings',
    matched === 0 && views.empty('No findings. Loss, congestion and silent peers will appear here.'),
    shown.map((each) => views.finding(each, true)),
    matched > shown.length &&
      e('button', {'class': 'more', 'data-action': 'findings'}, `Show more (${whole(matched - shown.length)} not shown)`));
}

function tableNote(answer, shown) {
  if (answer.total === 0) return views.empty('No RDMA connection has been seen yet.');
  if (shown === 0) return views.empty('No connection matches.');
  if (shown >= answer.matched) return null;
  if (shown >= MOST_ROWS) return views.empty('Search, sort or group to see the others.');
  return e('button', {'class': 'more', 'data-action': 'rows'}, 'Show more');
}

// While the user points at the table its rows keep their places, so that a click opens the one that was aimed at.
function rowsToShow(fresh, query) {
  const asked = JSON.stringify(query);
  const held = (pointerInTable || document.activeElement.matches('tr:focus-visible')) && table.asked === asked && table.rows.length > 0;
  const identity = (row) => row.key ?? row.name;
  const byIdentity = new Map(fresh.map((row) => [identity(row), row]));
  table = {asked, held, rows: held ? table.rows.map((row) => byIdentity.get(identity(row)) ?? {...row, stale: true}) : fresh};
  return table.rows;
}

function showConnections(answer, query) {
  show('member', query.member && e('button', {'data-action': 'member', 'title': 'Back to the groups'}, `${query.member} ✕`));
  if (answer.error) {
    show('table-note', views.empty(answer.error));
    return;
  }
  const rows = rowsToShow(answer.groups ?? answer.connections, query);
  const matched = plural(answer.matched, answer.groups ? 'group' : 'connection');
  const among = !answer.groups && answer.matched < answer.total ? `, among ${whole(answer.total)}` : '';
  show('shown', answer.total > 0 && (rows.length < answer.matched ? `the first ${whole(rows.length)} of ${matched}` : matched) + among,
    table.held && ' · order held');
  show('connections', rows.length > 0 && views.connectionTable(rows, Boolean(answer.groups), query));
  show('table-note', tableNote(answer, rows.length));
}

function showDetail(ends, answer) {
  if (detail.ends !== ends) detail = {ends, samples: []};
  // Several have the same ends if a QP number was used again.
  const current = answer.connections?.find((each) => each.key === clickedKey) ?? answer.connections?.[0];
  if (current) {
    detail.connection = current;
    detail.samples = [...detail.samples.slice(1 - MOST_SAMPLES), {time: answer.time, partial: current.partial, ...views.directions(current)}];
  }
  const {connection, samples} = detail;
  show('detail-title', connection ? views.connectionTitle(connection) : ends);
  show('detail-top',
    !current && views.banner('info', 'Not tracked now.',
      answer.error ?? 'This connection has ended, was forgotten to make room, or has sent nothing since the daemon started.'),
    current?.partial && views.banner('info', 'Part of its traffic was not seen.', 'Its rate is an estimate, and its counts are too low.'),
    current?.findings.map((each) => views.finding(each, false)),
    connection && views.connectionFacts(current ?? {...connection, health: 'not seen'}));
  show('detail-rest', connection && views.directionTable(connection));
  if (!byId('detail').open) byId('detail').showModal();
  charts.detail.draw(samples, (samples[0]?.labels ?? []).map((label, way) => ({
    label, colour: ['accent', 'second'][way], value: (sample) => sample.ways[way].bytes_per_second, estimated: (sample) => sample.partial,
  })));
}

function showOutOfDate(verdict, title, advice) {
  const since = lastHeard ? `What is shown is from ${dateTime(lastHeard)}. ` : '';
  const notice = () => views.banner('error', title, since + advice);
  document.body.classList.add('out-of-date');
  showVerdict(['error', verdict]);
  show('banners', notice());
  show('detail-top', notice());
}

const showStuck = () => showOutOfDate('Stuck', 'The daemon is stuck.', 'See its log, and restart it.');

// Findings that come and go above the table must not move it from under the pointer.
function keepingTableStill(draw) {
  const top = () => byId('connections').getBoundingClientRect().top;
  const before = top();
  draw();
  if (pointerInTable) window.scrollBy(0, top() - before);
}

async function update(superseded) {
  const ends = chosen.get('connection');
  const query = {
    filter: chosen.get('filter'),
    group: chosen.get('group'),
    member: chosen.get('member'),
    sort: chosen.get('sort') ?? 'trouble',
    reverse: chosen.has('reverse'),
    limit: rowLimit,
    brief: true,
  };
  // A stuck daemon still gives its status, but no list.
  const status = await ask('status');
  if (superseded()) return;
  if (!status.responsive) return showStuck();
  const [samples, findings, connections] = await Promise.all([
    ask('history'), ask('findings', {limit: findingLimit ?? FIRST_FINDINGS}), ask('connections', ends ? {ends} : query)]);
  if (superseded()) return;
  lastHeard = status.time;
  document.body.classList.remove('out-of-date');
  keepingTableStill(() => {
    showStatus(status, samples);
    showFindings(findings);
    if (ends) showDetail(ends, connections);
    else showConnections(connections, query);
  });
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const superseded = () => mine !== round;
  try {
    await update(superseded);
  } catch (error) {
    if (superseded()) return;
    if (['TimeoutError', 'AbortError'].includes(error.name)) {
      showOutOfDate('No answer', 'The daemon does not answer in time.', 'It is stuck, or the way to it is. This page keeps trying.');
    } else {
      showOutOfDate('Daemon gone', 'The daemon cannot be reached.', 'This page carries on when it is back.');
      console.info(error);
    }
  }
  if (!superseded()) timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

function addressWith(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) chosen.set(name, value);
    else chosen.delete(name);
  }
  return `#${chosen}`;
}

function choose(changes) {
  history.replaceState(null, '', addressWith(changes));
  refresh();
}

// Opens a detail or a group as a step of the browser's history, so that Back closes it.
function enter(name, value) {
  history.pushState({entered: name}, '', addressWith({[name]: value}));
  refresh();
}

function leave(name) {
  if (!chosen.has(name)) return;
  if (history.state?.entered === name) history.back();
  else choose({[name]: null});
}

function followAddress() {
  chosen = new URLSearchParams(location.hash.slice(1));
  byId('search').value = chosen.get('filter') ?? '';
  byId('group').value = chosen.get('group') ?? '';
  if (!chosen.has('connection')) byId('detail').close();
  refresh();
}

const actions = {
  open({value, key}) {
    clickedKey = key;
    enter('connection', value);
  },
  close: () => byId('detail').close(),
  member: ({value}) => (value ? enter('member', value) : leave('member')),
  sort: ({value}) => choose({sort: value, reverse: value === (chosen.get('sort') ?? 'trouble') && !chosen.has('reverse') && 'on'}),
  findings() {
    findingLimit = (findingLimit ?? FIRST_FINDINGS) + 25;
    refresh();
  },
  rows() {
    rowLimit = Math.min(4 * rowLimit, MOST_ROWS);
    refresh();
  },
};

document.addEventListener('click', ({target}) => {
  const data = target.closest('[data-action]')?.dataset;
  // A drag across a row selects text to copy, and opens nothing.
  if (data && (target.closest('button') || getSelection().isCollapsed)) actions[data.action](data);
});
document.addEventListener('keydown', (event) => {
  if (event.key === 'Enter' && event.target.matches('tr[data-action]')) event.target.click();
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
window.addEventListener('hashchange', followAddress);
byId('connections').addEventListener('pointerover', ({target}) => {
  pointerInTable = Boolean(target.closest('tbody'));
});
byId('connections').addEventListener('pointerleave', () => {
  pointerInTable = false;
});
byId('detail').addEventListener('close', () => leave('connection'));
byId('group').addEventListener('change', ({target}) => choose({group: target.value, member: null, sort: null, reverse: null}));
let typing;
byId('search').addEventListener('input', ({target}) => {
  clearTimeout(typing);
  typing = setTimeout(() => choose({filter: target.value}), TYPING_MS);
});

followAddress();
