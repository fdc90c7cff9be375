// Draws boxes in columns, from left to right. A box is {kind, name, role}, and an edge {from, to, dashed, title}.

const [BOX, GAP, ROW, LONGEST] = [56, 34, 16, 24];
const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

// Each box's column. One that nothing feeds stands just before its first reader. Loops are cut.
function depths(boxes, edges) {
  const [depth, waiting, onward] = [boxes.map(() => 0), boxes.map(() => 0), boxes.map(() => [])];
  for (const { from, to } of edges) waiting[to]++, onward[from].push(to);
  const ready = [...boxes.keys()].filter(box => !waiting[box]);
  const roots = [...ready];
  for (const box of ready) {
    for (const next of onward[box]) {
      depth[next] = Math.max(depth[next], depth[box] + 1);
      if (!--waiting[next]) ready.push(next);
    }
  }
  for (const box of roots) if (onward[box].length) depth[box] = Math.max(0, Math.min(...onward[box].map(next => depth[next])) - 1);
  return depth;
}

// A long edge gets a thin slot in each column that it crosses, so that it runs between the boxes.
function layout(boxes, edges) {
  const [depth, columns] = [depths(boxes, edges), []];
  const slot = (column, height, width) => {
    const made = { height, width, before: [], after: [], y: 0 };
    (columns[column] ??= []).push(made);
    return made;
  };
  const width = box => 20 + Math.max(7.3 * Math.min(box.name.length, LONGEST), 6 * box.kind.length, 66);
  const slots = boxes.map((box, at) => (box.role === 'hidden' ? null : slot(depth[at], BOX, width(box))));
  const lanes = new Map();
  const routes = edges.map(({ from, to }) => {
    const route = [slots[from]];
    for (let column = depth[from] + 1; column < depth[to]; column++) {
      const key = `${from} ${column}`;
      route.push(lanes.get(key) ?? lanes.set(key, slot(column, 0, 0)).get(key));
    }
    route.push(slots[to]);
    route.slice(1).forEach((next, at) => (next.before.push(route[at]), route[at].after.push(next)));
    return route;
  });
  const filled = columns.filter(Boolean);
  for (const side of ['before', 'after', 'before', 'after', 'before']) {
    for (const column of side === 'before' ? filled : [...filled].reverse()) {
      for (const it of column) it.wanted = it[side].length ? it[side].reduce((sum, other) => sum + other.y, 0) / it[side].length : it.y;
      column.sort((a, b) => a.wanted - b.wanted);
      // Slots that would overlap form a block, which sits where its members want it on average.
      const blocks = [];
      for (const it of column) {
        let block = { members: [it], size: it.height + ROW, top: it.wanted - (it.height + ROW) / 2 };
        while (blocks.length && blocks.at(-1).top + blocks.at(-1).size > block.top) {
          const above = blocks.pop();
          const [a, b] = [above.members.length, block.members.length];
          block = { members: above.members.concat(block.members), size: above.size + block.size, top: (a * above.top + b * (block.top - above.size)) / (a + b) };
        }
        blocks.push(block);
      }
      for (let { members, top } of blocks) for (const it of members) (it.y = top + (it.height + ROW) / 2), (top += it.height + ROW);
    }
  }
  let [x, top, bottom] = [6, Infinity, -Infinity];
  for (const column of filled) {
    const widest = column.reduce((most, it) => Math.max(most, it.width), 0);
    for (const it of column) {
      Object.assign(it, { x, width: widest });
      [top, bottom] = [Math.min(top, it.y - it.height / 2), Math.max(bottom, it.y + it.height / 2)];
    }
    x += widest + GAP;
  }
  return filled.length ? { slots, routes, width: x - GAP + 6, top: top - 6, height: bottom - top + 12 } : { slots, routes, width: 1, top: 0, height: 1 };
}

function curve(route) {
  return route.slice(1).map((to, at) => {
    const [from, x] = [route[at], route[at].x + route[at].width];
    return `${at ? 'L' : 'M'}${x} ${from.y}C${x + GAP * 0.6} ${from.y} ${to.x - GAP * 0.6} ${to.y} ${to.x - (to.height ? 5 : 0)} ${to.y}`;
  }).join('');
}

// One box is in the tab order. The arrow keys move among them, and Enter chooses.
function drawGraph(title, boxes, edges, choose, legend) {
  const { slots, routes, width, top, height } = layout(boxes, edges);
  const lines = edges.map((edge, at) => svg('path', { class: `edge ${edge.dashed ? 'dashed' : ''}`, d: curve(routes[at]) }, edge.title && svg('title', {}, edge.title)));
  function move(event, at) {
    if (event.key === 'Enter' || event.key === ' ') return event.preventDefault(), choose(at);
    const [dx, dy] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
    if (dx === undefined) return;
    const distance = it => {
      const [x, y] = [it.x - slots[at].x, it.y - slots[at].y];
      return (dx ? x * dx > 0 : !x && y * dy > 0) ? Math.abs(x) * 1e4 + Math.abs(y) : Infinity;
    };
    const distances = slots.map(it => (it ? distance(it) : Infinity));
    const nearest = distances.reduce((a, b) => Math.min(a, b));
    event.preventDefault();
    if (nearest < Infinity) nodes[distances.indexOf(nearest)].focus();
  }
  const enter = at => nodes.forEach((node, other) => node?.setAttribute('tabindex', other === at ? 0 : -1));
  const nodes = boxes.map((box, at) => slots[at] && fill(
    svg('g', { class: `node ${box.role}`, transform: `translate(${slots[at].x} ${slots[at].y - BOX / 2})`, role: 'button', 'aria-label': `${box.kind} ${box.name}` }),
    { onclick: () => choose(at), onkeydown: event => move(event, at) },
    [svg('title', {}, box.name), svg('rect', { width: slots[at].width, height: BOX, rx: 6 }), svg('text', { class: 'kind', x: 10, y: 17 }, box.kind),
      svg('text', { x: 10, y: 33 }, clipped(box.name, LONGEST)), svg('text', { class: 'note', x: 10, y: 48 })],
  ));
  enter(slots.findIndex(Boolean));
  const head = svg('marker', { id: 'head', markerUnits: 'userSpaceOnUse', markerWidth: 7, markerHeight: 8, refX: 2, refY: 4, orient: 'auto' }, svg('path', { d: 'M0 0L7 4L0 8z', fill: '#76849a' }));
  const picture = svg('svg', { viewBox: `0 ${top} ${width} ${height}` }, head, lines, nodes);
  const frame = h('div', { class: 'graph', tabindex: -1 }, picture);
  const fitting = () => Math.min(1, (document.querySelector('main').clientWidth - 104) / width, (innerHeight * 0.45) / height);
  let scale;
  const zoom = to => fill(picture, { width: width * (scale = to), height: height * to }, []);
  zoom(Math.max(fitting(), 0.7));
  const button = (text, label, to) => h('button', { 'aria-label': label, onclick: () => zoom(to()) }, text);
  const tools = [button('−', 'Zoom out', () => scale / 1.25), button('+', 'Zoom in', () => scale * 1.25), button('Fit', 'Fit the graph', fitting)];
  return {
    element: h('section', {}, h('div', { class: 'tools' }, h('h2', {}, title), legend, tools), frame),
    select(at) {
      nodes.forEach((node, other) => node?.classList.toggle('chosen', other === at));
      if (!slots[at]) return;
      enter(at);
      const [x, y] = [(slots[at].x + slots[at].width / 2) * scale - frame.scrollLeft, (slots[at].y - top) * scale - frame.scrollTop];
      if (x < 0 || x > frame.clientWidth) frame.scrollLeft += x - frame.clientWidth / 2;
      if (y < 0 || y > frame.clientHeight) frame.scrollTop += y - frame.clientHeight / 2;
    },
    // Each function gives a class, and `note` a box's third line.
    light(ofBox, ofEdge, note) {
      const mark = (element, tone) => ['value', 'condition', 'off'].forEach(it => element.classList.toggle(it, it === tone));
      nodes.forEach((node, at) => node && (mark(node, ofBox(at)), (node.lastChild.textContent = clipped(note(at), Math.floor((slots[at].width - 16) / 6.7)))));
      lines.forEach((line, at) => mark(line, ofEdge(edges[at])));
    },
  };
}
