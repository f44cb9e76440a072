// Asks the daemon once a second, and keeps what the user chose in the address, so that a view can be sent as a link.

import {RateChart} from './charts.js';
import {bitRate, dateTime, duration, element as e, perSecond, percent, plural, show, whole} from './format.js';
import * as views from './views.js';

const REFRESH_MS = 1000;
const PATIENCE_MS = 8000;
const TYPING_MS = 200;
const FIRST_FINDINGS = 2;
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
let findingLimit = FIRST_FINDINGS;
let rowLimit = FIRST_ROWS;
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
  const figure = (text) => (status.partial ? [`≥ ${text}`, views.pill('warning', 'partial')] : [text]);
  showVerdict(views.verdict(status), status.host);
  show('host', status.host);
  show('about', `version ${status.version} · up ${duration(Math.round(status.uptime_seconds))} · ${status.cpu.cores.toFixed(2)} cores`);
  show('banners', views.banners(status));
  show('now-bytes', figure(bitRate(now.bytes)));
  show('now-ce', figure(perSecond(now.ce)));
  show('now-cnp', figure(perSecond(now.cnp)));
  show('marked', now.packets > 0 && `${percent(now.ce / now.packets)} of packets`);
  show('ports', views.portTable(status));

  const directed = samples.some((sample) => sample.rx_bytes + sample.tx_bytes > 0);
  const undirected = (sample) => Math.max(0, Math.floor(sample.bytes - sample.rx_bytes - sample.tx_bytes));
  const lines = [
    directed && {label: 'Received', colour: 'accent', value: (sample) => sample.rx_bytes},
    directed && {label: 'Sent', colour: 'second', value: (sample) => sample.tx_bytes},
    (!directed || samples.some(undirected)) && {label: directed ? 'Other' : 'All', colour: 'third', value: undirected},
  ].filter(Boolean);
  show('ways', directed && lines.map((line) => e('span', {class: `key ${line.colour}`}, line.label)));
  charts.bytes.draw(samples, lines);
  charts.ce.draw(samples, [{label: 'CE marks', colour: 'warning', value: (sample) => sample.ce}]);
  charts.cnp.draw(samples, [{label: 'CNPs', colour: 'third', value: (sample) => sample.cnp}]);
}

function showFindings({error, findings, matched}) {
  if (error) return;
  show('findings',
    matched === 0 && views.empty('No findings. Loss, congestion and silent peers will appear here.'),
    findings.map((each) => views.finding(each, true)),
    matched > findings.length &&
      e('button', {'class': 'more', 'data-action': 'findings'}, `Show more (${whole(matched - findings.length)} not shown)`));
}

function tableNote(answer, shown) {
  if (answer.total === 0) return views.empty('No RDMA connection has been seen yet.');
  if (shown === 0) return views.empty('No connection matches.');
  if (shown === answer.matched) return null;
  if (shown >= MOST_ROWS) return views.empty('Search, sort or group to see the others.');
  return e('button', {'class': 'more', 'data-action': 'rows'}, 'Show more');
}

function showConnections(answer, query) {
  show('member', query.member && e('button', {'data-action': 'member', 'title': 'Back to the groups'}, `${query.member} ✕`));
  if (answer.error) {
    show('table-note', views.empty(answer.error));
    return;
  }
  const shown = (answer.groups ?? answer.connections).length;
  const matched = plural(answer.matched, answer.groups ? 'group' : 'connection');
  const among = !answer.groups && answer.matched < answer.total ? `, among ${whole(answer.total)}` : '';
  show('shown', answer.total > 0 && (shown < answer.matched ? `the first ${whole(shown)} of ${matched}` : matched) + among);
  show('connections', shown > 0 && views.connectionTable(answer, query));
  show('table-note', tableNote(answer, shown));
}

function showDetail(key, answer, {findings = []}) {
  if (detail.key !== key) detail = {key, samples: []};
  const current = answer.connections?.[0];
  if (current) {
    detail.connection = current;
    detail.samples = [...detail.samples.slice(1 - MOST_SAMPLES), {time: answer.time, partial: current.partial, ...views.directions(current)}];
  }
  const {connection, samples} = detail;
  const own = findings.filter((each) => each.affected.some((affected) => affected.key === key));
  show('detail-title', connection ? views.connectionTitle(connection) : key);
  show('detail-top',
    !current && views.banner('info', 'Not tracked now.', answer.error ?? 'This connection has ended, or was forgotten to make room.'),
    connection?.partial && views.banner('warning', 'Rates are partial.', 'The sniffer misses frames on this port.'),
    own.map((each) => views.finding(each, false)),
    connection && views.connectionFacts(connection));
  show('detail-rest', connection && views.directionTable(connection));
  if (!byId('detail').open) byId('detail').showModal();
  charts.detail.draw(samples, (samples[0]?.labels ?? []).map((label, way) =>
    ({label, colour: ['accent', 'second'][way], value: (sample) => sample.ways[way].bytes_per_second})));
}

function showGone() {
  const since = lastHeard ? `What is shown is from ${dateTime(lastHeard)}. ` : '';
  const notice = () => views.banner('error', 'The daemon is not answering.', `${since}This page carries on when it is back.`);
  showVerdict(['error', 'Daemon gone']);
  show('banners', notice());
  show('detail-top', notice());
}

async function askAll(query, key) {
  const asked = [ask('status'), ask('history'), ask('findings', {limit: findingLimit})];
  if (!key) return Promise.all([...asked, ask('connections', query)]);
  const one = await ask('connections', {key});
  const about = one.connections?.[0]?.b;
  return Promise.all([...asked, one, about ? ask('findings', {filter: `${about.address} ${about.qp ?? ''}`}) : {}]);
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const key = chosen.get('connection');
  const query = {
    filter: chosen.get('filter'),
    group: chosen.get('group'),
    member: chosen.get('member'),
    sort: chosen.get('sort') ?? 'trouble',
    reverse: chosen.has('reverse'),
    limit: rowLimit,
    brief: true,
  };
  const answers = await askAll(query, key).catch(() => null);
  if (mine !== round) return;
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
  document.body.classList.toggle('gone', !answers);
  if (!answers) return showGone();

  const [status, history, findings, connections, ownFindings] = answers;
  lastHeard = status.time;
  showStatus(status, history);
  showFindings(findings);
  return key ? showDetail(key, connections, ownFindings) : showConnections(connections, query);
}

function choose(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) chosen.set(name, value);
    else chosen.delete(name);
  }
  window.history.replaceState(null, '', `#${chosen}`);
  refresh();
}

function followAddress() {
  chosen = new URLSearchParams(location.hash.slice(1));
  byId('search').value = chosen.get('filter') ?? '';
  byId('group').value = chosen.get('group') ?? '';
  if (!chosen.has('connection')) byId('detail').close();
  refresh();
}

const actions = {
  open: (key) => choose({connection: key}),
  close: () => byId('detail').close(),
  member: (name) => choose({member: name}),
  sort: (sort) => choose({sort, reverse: sort === (chosen.get('sort') ?? 'trouble') && !chosen.has('reverse') && 'on'}),
  findings() {
    findingLimit += 25;
    refresh();
  },
  rows() {
    rowLimit = Math.min(4 * rowLimit, MOST_ROWS);
    refresh();
  },
};

document.addEventListener('click', ({target}) => {
  const {action, value} = target.closest('[data-action]')?.dataset ?? {};
  // A drag across a row selects text to copy, and opens nothing.
  if (action && (target.closest('button') || getSelection().isCollapsed)) actions[action](value);
});
document.addEventListener('keydown', (event) => {
  if (event.key === 'Enter' && event.target.matches('tr[data-action]')) event.target.click();
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
window.addEventListener('hashchange', followAddress);
byId('detail').addEventListener('close', () => choose({connection: null}));
byId('group').addEventListener('change', ({target}) => choose({group: target.value, member: null, sort: null, reverse: null}));
let typing;
byId('search').addEventListener('input', ({target}) => {
  clearTimeout(typing);
  typing = setTimeout(() => choose({filter: target.value}), TYPING_MS);
});

followAddress();
