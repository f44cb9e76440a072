// Numbers as people read them, and elements that hold text. Nothing on the page is ever parsed as HTML.

export const NONE = '–';

function scaled(value, step, units) {
  let unit = 0;
  while (value >= 999.5 && unit < units.length - 1) {
    value /= step;
    unit += 1;
  }
  return Number(value.toPrecision(3)) + units[unit];
}

export const whole = (n) => n.toLocaleString('en-US');
export const count = (n) => (n < 1e6 ? whole(n) : scaled(n, 1000, ['', ' k', ' M', ' G', ' T']));
export const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? '' : 's'}`;
export const perSecond = (n) => scaled(n, 1000, ['/s', ' k/s', ' M/s', ' G/s']);
export const bitRate = (bytes) => scaled(8 * bytes, 1000, [' b/s', ' kb/s', ' Mb/s', ' Gb/s', ' Tb/s']);
export const size = (bytes) => scaled(bytes, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB', ' PiB']);
export const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;
export const clock = (time) => new Date(time).toISOString().slice(11, 19);
export const dateTime = (time) => `${new Date(time).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
export const qp = (number) => (number === null ? '?' : `0x${number.toString(16).padStart(6, '0')}`);
export const endpoint = (end) => `${end.address} ${qp(end.qp)}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll('_', ' ');

export function duration(seconds) {
  if (seconds === 0) return '0 s';
  if (seconds < 120) return scaled(seconds * 1e9, 1000, [' ns', ' µs', ' ms', ' s']);
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

// What is not known is shown as a dash.
export const known = (value, format = String) => (value === null || value === undefined ? NONE : format(value));

const present = (child) => child !== null && child !== undefined && child !== false;

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter(present));
  return made;
}

function morph(parent, wanted) {
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) {
      parent.append(node);
    } else if (old.nodeName !== node.nodeName) {
      old.replaceWith(node);
    } else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== node.data) old.data = node.data;
    } else if (!old.isEqualNode(node)) {
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const {name, value} of node.attributes) old.setAttribute(name, value);
      morph(old, [...node.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

// Changes only what differs, so that a refresh disturbs no click, focus or selection.
export function show(id, ...children) {
  morph(document.getElementById(id), [...element('div', {}, ...children).childNodes]);
}
