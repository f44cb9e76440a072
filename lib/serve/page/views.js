// The API's answers, as elements.

import {NONE, bitRate, count, dateTime, duration, element as e, endpoint, known, percent, plural, qp, size, words} from './format.js';

const MOST_LINKS = 3;
const FINDING_TITLES = {psn_reused: 'PSN reused', mtu_blackhole: 'MTU black hole', icrc_errors: 'ICRC errors', pfc_stall: 'PFC stall',
  sender_sets_ce: 'Sender sets CE', ce_without_cnp: 'CE without CNP', qos_mismatch: 'QoS mismatch'};

export const pill = (tone, text) => e('span', {class: `pill ${tone}`}, text);
export const banner = (tone, title, text) => e('p', {class: `banner ${tone}`}, e('strong', {}, title), ' ', text);
export const empty = (text) => e('p', {class: 'empty'}, text);

const coverage = ({coverage: {rx, tx}}) => `${known(rx, percent)} in, ${known(tx, percent)} out`;
const rate = (bytes, estimated) => (estimated ? '≈ ' : '') + bitRate(bytes);
const missesFrames = (port) => port.partial && port.state === 'capturing';
const PORT_TONES = {capturing: 'good', link_down: 'error', ended: 'over'};
const portTone = (port) => PORT_TONES[port.state] ?? 'warning';

export function verdict(status) {
  const {error, warning} = status.active_findings;
  const down = status.ports.filter((port) => port.state === 'link_down').length;
  if (error + warning > 0) return [error > 0 ? 'error' : 'warning', plural(error + warning, 'active problem')];
  if (down > 0) return ['warning', `${plural(down, 'port')} down`];
  if (!status.ports.some((port) => port.state === 'capturing' || port.state === 'ended')) return ['over', 'Not capturing'];
  return {healthy: ['good', 'No problems'], no_rdma: ['over', 'No RDMA traffic']}[status.verdict] ?? ['info', 'Inconclusive'];
}

export function banners(status) {
  const partial = status.ports.some(missesFrames);
  const notJudged = status.not_judged_text ? `Not judged: ${status.not_judged_text}.` : '';
  const idle = status.ports.filter((port) => port.state !== 'capturing');
  return [
    status.ports.length === 0 && banner('warning', 'No port.', 'The daemon is waiting for an RDMA device.'),
    partial && banner('info', 'The capture is partial.',
      `Rates with ≈ are estimates, and the counts of connections are too low. That is not loss in the network. ${notJudged}`),
    !partial && notJudged && banner('info', notJudged, ''),
    ...idle.map((port) => banner(portTone(port), `${port.name}: ${words(port.state).toLowerCase()}.`,
      [port.reason, port.paused_until && `Until ${dateTime(port.paused_until)}.`].filter(Boolean).join(' '))),
    status.disk.error && banner('error', 'Packets are not being written.', status.disk.error),
  ];
}

export function finding(found, withLinks) {
  const links = withLinks ? found.affected.filter((each) => each.key).slice(0, MOST_LINKS) : [];
  const unlisted = links.length > 0 ? found.connection_count - links.length : 0;
  const facts = [found.processes.join(', '), `${found.device}:${found.port}`, found.first_time && `from ${dateTime(found.first_time)}`,
    !found.active && found.last_time && `to ${dateTime(found.last_time)}`];
  return e('article', {class: `finding ${found.active || found.recent_problem ? found.severity : 'over'}`},
    e('p', {class: 'heading'},
      e('strong', {}, FINDING_TITLES[found.kind] ?? words(found.kind)),
      pill('', found.active ? found.severity : `${found.severity}, over`),
      e('span', {class: 'legend'}, facts.filter(Boolean).join(' · '))),
    e('p', {}, found.summary),
    e('p', {class: 'quiet'}, found.advice),
    found.incident && e('p', {class: 'quiet'}, 'Packets: ', e('code', {}, found.incident)),
    e('p', {class: 'links'},
      links.map((each) => e('button', {'class': 'link mono', 'data-action': 'open', 'data-value': each.ends, 'data-key': each.key},
        `${endpoint(each.a)} ↔ ${endpoint(each.b)}`)),
      unlisted > 0 && e('span', {class: 'legend'}, `and ${count(unlisted)} more`)));
}

const ends = (connection) => (connection.local === 'b' ? [connection.b, connection.a] : [connection.a, connection.b]);
const endCell = (end) => e('td', {class: 'mono'}, end.address, ' ', e('span', {class: 'quiet'}, qp(end.qp)));
const nameCell = (text) => e('td', {class: text ? 'name' : 'quiet nothing', title: text}, text ?? NONE);
const numberCell = (text, tone = '') => e('td', {class: `number ${tone}`}, text);
const countCell = (n, tone) => numberCell(count(n), n === 0 ? 'quiet nothing' : tone);

const HEALTH_TONES = {'ok': 'good', 'marked': 'info', 'errors': 'warning', 'link down': 'error', 'stalled': 'error', 'failed': 'error'};
const health = (row) => pill(HEALTH_TONES[row.health] ?? 'over', row.health);

const HEALTH = {title: 'Health', sort: 'trouble', cell: (row) => e('td', {}, health(row))};
const FIGURES = [
  {title: 'Rate', sort: 'rate', cell: (row) => numberCell(row.health === 'not seen' ? NONE : rate(row.bytes_per_second, row.partial))},
  {title: 'CE marks', sort: 'ce', cell: (row) => countCell(row.ce)},
  {title: 'CNPs', sort: 'cnp', cell: (row) => countCell(row.cnp)},
  {title: 'Resent', sort: 'resent', cell: (row) => countCell(row.resent, 'warning')},
  {title: 'NAKs', sort: 'naks', cell: (row) => countCell(row.naks, 'warning')},
  {title: 'Latency', sort: 'latency', cell: (row) => numberCell(known(row.latency_seconds, duration))},
].map((column) => ({...column, number: true}));
const CONNECTION_COLUMNS = [
  HEALTH,
  {title: 'Process', sort: 'process', rising: true, cell: (row) => nameCell(row.process?.name ?? row.service?.name)},
  {title: 'Local', sort: 'local', rising: true, cell: (row) => endCell(ends(row)[0])},
  {title: 'Peer', sort: 'peer', rising: true, cell: (row) => endCell(ends(row)[1])},
  {title: 'Path', sort: 'path', rising: true, cell: (row) => e('td', {class: 'quiet', title: 'UDP source port'}, known(row.path))},
  {title: 'Port', sort: 'id', rising: true, cell: (row) => e('td', {class: 'quiet'}, `${row.device}:${row.port}`)},
  ...FIGURES,
];
const GROUP_COLUMNS = [
  HEALTH,
  {title: 'Name', sort: 'id', rising: true, cell: (row) => nameCell(row.name)},
  {title: 'Connections', sort: 'connections', number: true, cell: (row) => countCell(row.connections)},
  ...FIGURES,
];

// On a narrow screen there are no columns, and each cell shows its own label.
function labelled(cell, label) {
  cell.dataset.label = label;
  return cell;
}

export function connectionTable(rows, grouped, query) {
  const columns = grouped ? GROUP_COLUMNS : CONNECTION_COLUMNS;
  const heading = (column) => e('th', {
    'class': column.number && 'number',
    'aria-sort': column.sort === query.sort && (Boolean(column.rising) === query.reverse ? 'descending' : 'ascending'),
  }, e('button', {'data-action': 'sort', 'data-value': column.sort}, column.title));
  const line = (row) => e('tr', {
    'tabindex': 0, 'class': row.stale && 'stale', 'data-action': grouped ? 'member' : 'open', 'data-value': row.ends ?? row.name, 'data-key': row.key,
  }, columns.map((column) => labelled(column.cell(row), column.title)));
  return [e('thead', {}, e('tr', {}, columns.map(heading))), e('tbody', {}, rows.map(line))];
}

const headings = (texts, numbers) => e('thead', {}, e('tr', {},
  texts.map((text) => e('th', {}, text)), numbers.map((text) => e('th', {class: 'number'}, text))));

export function portTable(status) {
  const [texts, numbers] = [['Port', 'State', 'Source'], ['Rate', 'Packets seen', 'Coverage', 'Dropped', 'Bad ICRCs', 'Written']];
  const dropped = ({source, source_is_upper_bound: atMost}) => (atMost && source > 0 ? '≤ ' : '') + known(source, count);
  const hasCoverage = (port) => port.state !== 'link_down' && (port.coverage.rx !== null || port.coverage.tx !== null);
  const cells = (port) => [
    nameCell(port.name),
    e('td', {}, pill(portTone(port), words(port.state).toLowerCase())),
    e('td', {class: 'wrap'}, port.description),
    numberCell(rate(port.per_second.bytes, port.estimated.includes('bytes'))),
    countCell(port.totals.packets),
    numberCell(hasCoverage(port) ? coverage(port) : NONE, missesFrames(port) ? 'warning' : ''),
    numberCell(dropped(port.dropped), port.dropped.source ? '' : 'quiet nothing'),
    countCell(port.totals.icrc_bad, 'warning'),
    countCell(port.written),
  ].map((cell, i) => labelled(cell, [...texts, ...numbers][i]));
  return [headings(texts, numbers), e('tbody', {}, status.ports.map((port) => e('tr', {}, cells(port))))];
}

export const connectionTitle = (connection) => ends(connection).map(endpoint).join(' ↔ ');

export function connectionFacts(connection) {
  const {process, service, storage} = connection;
  const facts = {
    'Health': health(connection),
    'Process': process && process.name + (process.holds_qp ? '' : ', which no longer holds the QP'),
    'Pod': process?.pod_name ? `${process.pod_namespace}/${process.pod_name}` : process?.pod,
    'Cgroup': process?.cgroup,
    'Port': `${connection.device}:${connection.port}`,
    'VNI': connection.vni?.toString(),
    'Transport': [connection.transport, connection.mtu && `MTU ${connection.mtu}`].filter(Boolean).join(', '),
    'Service': service && [service.name, service.port && `port ${service.port}`].filter(Boolean).join(', '),
    'Commands': storage && `${Object.entries(storage.commands).map(([kind, n]) => `${count(n)} ${kind}`).join(', ')}; ` +
      `${count(storage.errors)} failed, ${count(storage.unanswered)} unanswered`,
    'Command time': storage?.latency && `${latency(storage.latency)}; on average ` +
      ['network', 'transfer', 'target'].map((part) => `${part} ${duration(storage.mean_seconds[part])}`).join(', '),
    'Paired by': {cm: 'the CM handshake', header: 'its headers', host: 'the kernel', udp_port: 'UDP source port', acks: 'acknowledged PSNs'}[connection.paired_by] ??
      'nothing: the way back is not known',
    'Seen': connection.first_time && `${dateTime(connection.first_time)} to ${dateTime(connection.last_time)}`,
  };
  return e('dl', {}, Object.entries(facts).filter(([, value]) => value).flatMap(([name, value]) => [e('dt', {}, name), e('dd', {}, value)]));
}

const latency = ({mean_seconds: mean, max_seconds: max}) => `${duration(mean)}, at most ${duration(max)}`;
const DIRECTION_ROWS = [
  ['Rate', 'bytes_per_second', bitRate], ['Packets', 'packets', count], ['Goodput', 'payload_bytes', size],
  ['Messages', 'messages', count], ['Largest message', 'largest_message_bytes', size], ['Resent', 'resent', count],
  ['Sequence NAKs', 'seq_naks', count], ['RNR NAKs', 'rnr_naks', count], ['Fatal NAKs', 'fatal_naks', count],
  ['Timeouts', 'timeouts', count], ['Stalled', 'stalled_seconds', duration], ['Request to ACK', 'ack_latency', latency],
  ['CE marks', 'ce', count], ['CNPs', 'cnp', count], ['CE mark to CNP', 'ce_to_cnp', latency],
  ['Rate before congestion', 'bytes_per_second_before_congestion', bitRate],
  ['Rate in congestion', 'bytes_per_second_in_congestion', bitRate], ['Bad ICRCs', 'icrc_bad', count],
  ['Missed by the capture', 'uncaptured', count], ['DSCP', 'dscp'], ['VLAN', 'vlan'], ['UDP source port', 'udp_source_port'],
];

// Its two directions, the one towards the local end first.
export function directions(connection) {
  const ways = connection.local === 'b' ? [connection.a_to_b, connection.b_to_a] : [connection.b_to_a, connection.a_to_b];
  const labels = connection.local ? ['Received', 'Sent'] : [`To ${connection.a.address}`, `To ${connection.b.address}`];
  return {ways, labels};
}

export function directionTable(connection) {
  const {ways, labels} = directions(connection);
  const mark = (key) => (connection.partial && key === 'bytes_per_second' ? '≈ ' : '');
  const rows = DIRECTION_ROWS.filter(([, key]) => ways.some((way) => way[key] !== null));
  return e('table', {}, headings([''], labels), e('tbody', {}, rows.map(([title, key, format]) =>
    e('tr', {}, e('td', {}, title), ways.map((way) =>
      numberCell(mark(key) + known(way[key], format), way[key] ? '' : 'quiet'))))));
}
