// Elements, numbers as text, and the server. Users' text only ever becomes text nodes.
'use strict';

function fill(node, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.startsWith('on')) node.addEventListener(name.slice(2), value);
    else if (name === 'style') Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? '' : value);
  }
  return put(node, children);
}

/** Replaces a node's children. Lists are flattened, and null and false left out. */
function put(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(child => child != null && child !== false));
  return node;
}

/** h('div.card.wide', {title: 'x'}, child, 'text') */
function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, properties, children);
}

function svg(tag, properties, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), properties, children);
}

/** A metric may be named "constructor". */
const own = (object, key) => (object != null && Object.hasOwn(object, key) ? object[key] : undefined);
const sum = numbers => numbers.reduce((total, number) => total + number, 0);
const extent = numbers =>
  numbers.reduce(([low, high], x) => [Math.min(low, x), Math.max(high, x)], [Infinity, -Infinity]);
const cut = (text, most) => (text.length > most ? text.slice(0, most - 1) + '…' : text);
const count = (number, noun) => `${show(number)} ${noun}${number === 1 ? '' : 's'}`;

/** At most `most` items, evenly spaced. */
function thin(items, most) {
  const stride = Math.ceil(items.length / most);
  return items.filter((item, index) => index % stride === 0);
}

function show(value) {
  if (value == null) return '–';
  if (typeof value === 'string') return value;
  if (typeof value !== 'number') return JSON.stringify(value);
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(3)).toExponential();
  if (Number.isInteger(value) || size >= 1e4) return Math.round(value).toLocaleString('en-US');
  return String(Number(value.toPrecision(4)));
}

function showTime(seconds) {
  if (seconds == null) return '–';
  const round = number => Number(number.toPrecision(3));
  if (seconds === 0) return '0 s';
  if (seconds < 1e-3) return `${round(seconds * 1e6)} µs`;
  if (seconds < 1) return `${round(seconds * 1e3)} ms`;
  if (seconds < 60) return `${round(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

const badge = status => h('span.badge', {'data-status': status}, status);
const note = text => h('p.note', {}, text);

function card(title, controls, ...content) {
  return h('div.card', {}, h('div.card-head', {}, h('h3', {}, title), h('div.controls', {}, controls)), content);
}

function tile(label, value, detail) {
  return h(
    'div.tile',
    {},
    h('div.label', {title: label}, label),
    h('div.value', {}, value),
    h('div.detail', {}, detail),
  );
}

function meter(fraction) {
  return h('div.meter', {}, h('div', {style: {width: `${100 * Math.min(1, fraction)}%`}}));
}

function table(headings, rows) {
  const cell = tag => content => (content?.tagName === tag.toUpperCase() ? content : h(tag, {}, content));
  return h(
    'div.scroll',
    {},
    h(
      'table',
      {},
      headings && h('thead', {}, h('tr', {}, headings.map(cell('th')))),
      h(
        'tbody',
        {},
        rows.map(row => (Array.isArray(row) ? h('tr', {}, row.map(cell('td'))) : row)),
      ),
    ),
  );
}

/** Options are values, or pairs of a value and its label. The choice stays if it is still among them. */
function setOptions(select, options) {
  const pairs = options.map(option => (Array.isArray(option) ? option : [option, option]));
  if (JSON.stringify(pairs) === select.dataset.options) return select;
  select.dataset.options = JSON.stringify(pairs);
  const chosen = select.value;
  put(
    select,
    pairs.map(([value, label]) => h('option', {value}, cut(label, 80))),
  );
  if (pairs.some(([value]) => value === chosen)) select.value = chosen;
  return select;
}

function picker(label, options, onchange) {
  return setOptions(h('select', {'aria-label': label, onchange}), options);
}

function checkbox(label, onchange) {
  const input = h('input', {type: 'checkbox', onchange});
  return {input, node: h('label.check', {}, input, label)};
}

/** `actions` is given the function that closes it, and returns its buttons. */
function openDialog(title, content, actions = () => []) {
  const close = () => dialog.close();
  const dialog = h(
    'dialog',
    {onclose: () => dialog.remove()},
    h('h2', {}, title),
    content,
    h('div.actions', {}, h('button', {onclick: close}, 'Close'), actions(close)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

const TOKEN = new URLSearchParams(location.search).get('token');

/** Posts if there is a body. A refusal is thrown with the server's words, and no answer as a TypeError. */
async function api(path, job = '', body = undefined) {
  const response = await fetch(`api/${path}?job=${encodeURIComponent(job)}`, {
    method: body ? 'POST' : 'GET',
    headers: {Authorization: `Bearer ${TOKEN}`, 'Content-Type': 'application/json'},
    body: body && JSON.stringify(body),
  });
  const reply = await response.json().catch(() => ({error: `the server answered ${response.status}`}));
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

/** Calls `work` while `node` is on the page, pausing for the seconds that it returns. It ends by returning nothing. */
async function repeat(node, work) {
  for (let pause = 0; pause != null; ) {
    await new Promise(resume => setTimeout(resume, 1000 * pause));
    if (!node.isConnected) return;
    pause = document.hidden && pause > 0 ? pause : await work();
  }
}
