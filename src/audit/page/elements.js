// The parts that views are made of. A string is only ever appended, so it stays text.

const data = id => JSON.parse(document.getElementById(`data-${id}`).textContent);
const audit = data('audit');
const figure = number => number.toLocaleString('en');
const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? '' : 's'}`;
// Places are shown without the directory that they all share.
const SHARED = [...audit.mappings, ...audit.workflows].map(it => it.place.replace(/[^/\\]*$/, '')).reduce((shared, directory) => {
  while (!directory.startsWith(shared ??= directory)) shared = shared.replace(/[^/\\]*[/\\]$/, '');
  return shared;
}, null) ?? '';
const place = it => (it.place.startsWith(SHARED) ? it.place.slice(SHARED.length) : it.place);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const link = (target, ...children) => h('a', { href: `#${target}` }, children);
const tag = (text, tone = '') => h('span', { class: `tag ${tone}` }, text);
const small = (...children) => h('small', {}, children);
const code = text => h('code', {}, text);
const plain = (text, onclick) => h('button', { class: 'plain', onclick }, text);
const section = (title, ...children) => h('section', {}, title && h('h2', {}, title), children);
const heading = (title, ...lead) => [h('h1', {}, title), h('p', { class: 'lead' }, lead)];
const bar = (part, whole, tone = '') =>
  h('span', { class: 'bar' }, h('i', { class: tone, style: `width:${whole ? (100 * part) / whole : 0}%` }));
const verdict = object => (object.runnable ? tag('runs', 'good') : tag('blocked', 'high'));
const mappingLink = number => link(`mapping/${number}`, audit.mappings[number].name);
const workflowLink = number => link(`workflow/${number}`, audit.workflows[number].name);
const causes = object => [...new Set(object.problems.map(problem => problem.code))].join(', ');

// A few items, and a button for the rest.
function some(items, show, most = 4) {
  const shown = count => items.slice(0, count).map((item, at) => [at ? ', ' : '', show(item)]);
  const all = () => fill(list, { tabindex: -1 }, [list.replaceChildren(), shown(items.length)]).focus();
  const list = h('span', {}, shown(most), items.length > most && [' ', plain(`and ${figure(items.length - most)} more`, all)]);
  return list;
}

// A column is [heading, value, show]. The value sorts and filters it, and is shown if there is no `show`.
function table(rows, columns, { page = 100, filter = '' } = {}) {
  if (!rows.length) return h('p', { class: 'soft' }, 'None.');
  const kind = ([, value]) => (typeof value(rows[0]) === 'number' ? 'number' : '');
  const cell = (row, column) => {
    const [, value, show] = column;
    return h('td', { class: kind(column) }, show ? show(row) : kind(column) ? figure(value(row)) : value(row));
  };
  const [body, count] = [h('tbody', {}), h('span', { class: 'soft', role: 'status' })];
  const more = h('button', { class: 'more', onclick: () => extend(10 * page) }, 'Show more');
  let [sorted, kept, texts] = [rows, rows, null];

  function extend(step) {
    const next = kept.slice(body.children.length, body.children.length + step);
    fill(body, {}, next.map(row => h('tr', {}, columns.map(column => cell(row, column)))));
    more.hidden = body.children.length === kept.length;
  }
  function refresh() {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) texts ??= new Map(rows.map(row => [row, columns.map(([, value]) => value(row)).join(' ').toLowerCase()]));
    kept = sorted.filter(row => words.every(word => texts.get(row).includes(word)));
    count.textContent = words.length ? `${figure(kept.length)} of ${figure(rows.length)}` : counted(rows.length, 'row');
    body.replaceChildren();
    extend(page);
  }
  function sort(column, head) {
    const was = head.getAttribute('aria-sort');
    const descends = was ? was === 'ascending' : kind(column) === 'number';
    heads.forEach(other => other.removeAttribute('aria-sort'));
    head.setAttribute('aria-sort', descends ? 'descending' : 'ascending');
    const order = kind(column) ? (a, b) => a - b : new Intl.Collator('en', { numeric: true }).compare;
    sorted = [...rows].sort((a, b) => (descends ? -1 : 1) * order(column[1](a), column[1](b)));
    refresh();
  }
  const heads = columns.map((column, at) =>
    h('th', { class: kind(column), scope: 'col' }, column[0] && plain(column[0], () => sort(column, heads[at]))));
  const input = h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter the rows', value: filter, oninput: refresh });
  refresh();
  const tools = (filter || (rows.length > 15 && page > 15)) && h('div', { class: 'tools' }, input, count);
  return [tools, h('table', {}, h('thead', {}, h('tr', {}, heads)), body), more];
}
