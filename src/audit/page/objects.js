// The views of one mapping and of one workflow.

const TONES = ['value', 'condition'];

function problems(object) {
  return !object.runnable && section('Why it cannot run yet', table(object.problems, [
    ['Cause', it => it.code],
    ['Problem', it => it.message, it => [it.message, small(place(it))]],
    ['Remedy', it => it.remedy],
  ], { page: 10 }));
}

// Each node has a vertex for each port, one for its rows and one for its logic. The effects and the outside columns follow.
function lineageOf({ nodes, outside, edges }) {
  const [cells, starts] = [[], []];
  nodes.forEach((node, at) => {
    starts.push(cells.length);
    for (const port of [...node.ports.keys(), -1, -1]) cells.push({ node: at, port });
  });
  cells.push({ port: -1 }, ...outside.map(([table, column]) => ({ port: -1, outside: `${table}.${column}` })));
  const [up, down] = [cells.map(() => []), cells.map(() => [])];
  for (let at = 0; at < edges.length; at += 2) {
    const [from, to, via] = [edges[at], edges[at + 1] >> 1, edges[at + 1] & 1];
    up[to].push([from, via]);
    down[from].push([to, via]);
  }
  // The vertices in reach: 0 for those that some path joins by values alone, and 1 for the others.
  function walk(start, links) {
    const [reached, pending] = [new Map(), [[start, 0]]];
    while (pending.length) {
      const [vertex, via] = pending.pop();
      if (reached.get(vertex) <= via) continue;
      reached.set(vertex, via);
      for (const [next, own] of links[vertex]) pending.push([next, Math.max(via, own)]);
    }
    return reached;
  }
  return { cells, starts, trace: vertex => [walk(vertex, up), walk(vertex, down)] };
}

function mappingView(number, wantedNode, wantedPort) {
  const [mapping, design] = [audit.mappings[number], data(`mapping-${number}`)];
  const { nodes } = design;
  const { cells, starts, trace } = lineageOf(design);
  const edges = nodes.flatMap((node, to) => {
    const linked = new Set(node.ports.flatMap(port => port[4].map(([from]) => from)));
    return [...new Set([...linked, ...node.uses])].map(from => ({ from, to, dashed: !linked.has(from) }));
  }).filter(({ from, to }) => nodes[from].role !== 'hidden' && nodes[to].role !== 'hidden');
  const legend = [h('span', { class: 'key soft' }, 'gives the value'), h('span', { class: 'key condition soft' }, 'decides which rows')];
  const graph = drawGraph('Data flow', nodes, edges, at => open(at), legend);
  const [instance, lineage] = [h('section', { id: 'instance' }), h('section', { id: 'lineage', 'aria-live': 'polite', tabindex: -1 })];
  let [lit, chosen, rows] = [new Map(), -1, []];

  const markRows = () => rows.forEach(([row, vertex]) => (row.className = vertex === chosen ? 'chosen' : lit.get(vertex) === 0 ? 'lit' : ''));
  function open(at) {
    const node = nodes[at];
    const row = ([name, type, role, expression, from], port) => h('tr', {},
      h('td', {}, plain(name, () => light(at, port)), small([['in', 'out', 'var', 'group'].includes(role) && role, type.replace('(p,s)', '')].filter(Boolean).join(' · '))),
      h('td', {}, expression ? code(expression) : h('span', { class: 'soft' }, from.map(([node, port]) => `${nodes[node].name}.${nodes[node].ports[port][0]}`).join(', ') || (role === 'target' && 'not linked'))));
    rows = node.ports.map((port, number) => [row(port, number), starts[at] + number]);
    const settings = node.settings.map(([label, value]) => h('tr', {}, h('td', { class: 'soft' }, label), h('td', {}, code(value))));
    instance.replaceChildren(h('h2', {}, node.name, ' ', tag(node.kind)), h('div', { class: 'pane' },
      h('table', {}, rows.map(([row]) => row)), settings.length > 0 && [h('h3', {}, 'Settings'), h('table', {}, settings)]));
    markRows();
    graph.select(at);
  }
  function clear() {
    [lit, chosen] = [new Map(), -1];
    graph.light(() => '', () => '', () => '');
    lineage.replaceChildren(h('h2', {}, 'Lineage'), h('p', { class: 'soft' }, 'Choose a box, and then one of its columns, to see where its values come from and where they go.'));
    markRows();
  }
  function light(node, port) {
    chosen = starts[node] + port;
    const [upstream, downstream] = trace(chosen);
    lit = new Map(upstream);
    for (const [vertex, via] of downstream) lit.set(vertex, Math.min(via, lit.get(vertex) ?? 1));
    const tones = nodes.map(() => 2);
    for (const [vertex, via] of lit) if (cells[vertex].node !== undefined) tones[cells[vertex].node] = Math.min(via, tones[cells[vertex].node]);
    const carries = ({ from, to }) => nodes[to].ports.some(([, , , , links], port) =>
      lit.get(starts[to] + port) === 0 && links.some(([node, port]) => node === from && lit.get(starts[from] + port) === 0));
    const edgeTone = edge => {
      const tone = Math.max(tones[edge.from], tones[edge.to]);
      return tone === 0 && !edge.dashed && !carries(edge) ? 'condition' : TONES[tone] ?? 'off';
    };
    const names = at => [...new Set(nodes[at].ports.filter((_, port) => lit.get(starts[at] + port) === tones[at]).map(([name]) => name))];
    graph.light(at => TONES[tones[at]] ?? 'off', edgeTone, at => names(at).join(', '));

    const portOf = vertex => nodes[cells[vertex].node]?.ports[cells[vertex].port];
    const item = vertex => {
      const { node, port, outside } = cells[vertex];
      return h('li', {}, outside ?? plain(`${nodes[node].name}.${portOf(vertex)[0]}`, () => (open(node), light(node, port), lineage.focus())),
        portOf(vertex)?.[3] && [' = ', code(portOf(vertex)[3])]);
    };
    const list = (title, reached, via, wanted) => {
      const found = [...reached.keys()].filter(vertex => reached.get(vertex) === via && wanted(vertex)).sort((a, b) => a - b);
      return found.length > 0 && [h('h3', {}, title), h('ul', {}, found.map(item))];
    };
    const has = role => vertex => vertex !== chosen && (portOf(vertex)?.[2] === role || (role === 'source' && cells[vertex].outside));
    const lists = [
      list('Takes its value from', upstream, 0, has('source')),
      list('Computed by', upstream, 0, vertex => portOf(vertex)?.[3]),
      list('Gives its value to', downstream, 0, has('target')),
      list('Its rows are decided by', upstream, 1, has('source')),
      list('Decides the rows of', downstream, 1, has('target')),
    ];
    lineage.replaceChildren(
      h('div', { class: 'tools' }, h('h2', {}, `Lineage of ${nodes[node].name}.${nodes[node].ports[port][0]}`), h('button', { onclick: clear }, 'Clear')),
      h('div', { class: 'pane' }, lists.some(Boolean) ? lists : h('p', { class: 'soft' }, 'No source column feeds it, and it reaches no target.')));
    markRows();
  }

  const uses = DATASETS.flatMap(it => ['read_by', 'written_by'].filter(side => it[side].includes(+number)).map(side => ({ it, side })));
  const others = ({ it, side }) => it[side === 'read_by' ? 'written_by' : 'read_by'].filter(other => other !== +number);
  const findings = audit.findings.filter(it => it.mapping === +number);
  const named = nodes.findLastIndex(node => node.name === wantedNode);
  const first = [named, nodes.findIndex(node => node.role === 'target'), 0].find(at => at >= 0);
  clear();
  return {
    content: [
      heading([mapping.name, ' ', verdict(mapping)], `Mapping in ${mapping.folder} · complexity ${mapping.complexity} (${mapping.band}) · wave ${mapping.wave} · ${place(mapping)}`),
      graph.element,
      nodes.length > 0 && h('div', { class: 'pair' }, instance, lineage),
      problems(mapping),
      findings.length > 0 && section('Findings', findingsTable(findings, { page: 15 })),
      h('div', { class: 'pair' },
        section('Tables and files', table(uses, [
          ['Name', ({ it }) => it.name],
          ['Use', ({ side }) => (side === 'read_by' ? 'reads' : 'writes')],
          ['Written or read by', use => String(others(use).length), use => some(others(use), mappingLink, 2)],
        ])),
        section('Sessions', table(mapping.sessions.map(at => audit.sessions[at]), SESSION_COLUMNS.filter(([name]) => ['Session', 'Workflow', 'Status'].includes(name))))),
    ],
    shown() {
      if (!nodes.length) return;
      open(first);
      const port = nodes[first].ports.findIndex(([name]) => name === wantedPort);
      if (port >= 0) light(first, port);
    },
    escape: clear,
  };
}

// `path` leads into worklets, by their positions.
function workflowView(number, ...path) {
  const workflow = audit.workflows[number];
  let tasks = data(`workflow-${number}`);
  const trail = path.map((at, depth) => {
    const { name } = tasks[at];
    tasks = tasks[at].tasks;
    return [' › ', link(['workflow', number, ...path.slice(0, depth + 1)].join('/'), name)];
  });
  const sessionOf = task => audit.sessions[task.session];
  const role = task => (sessionOf(task)?.runnable === false || task.kind === 'Unknown' ? 'missing' : task.kind === 'Session' ? 'source' : task.kind === 'Worklet' ? 'target' : '');
  const edges = tasks.flatMap((task, to) => task.after.map(([from, title]) => ({ from, to, title, dashed: Boolean(title) })));
  const detail = h('section', { id: 'instance', 'aria-live': 'polite' });
  function open(at) {
    const [task, session] = [tasks[at], sessionOf(tasks[at])];
    detail.replaceChildren();
    fill(detail, {}, [
      h('h2', {}, task.name, ' ', tag(task.kind), ' ', session && verdict(session), ' ', !task.runs && tag('never runs')),
      session && h('p', {}, 'Runs the mapping ', sessionMapping(session), '.'),
      task.tasks.length > 0 && h('p', {}, link(['workflow', number, ...path, at].join('/'), 'Open the worklet')),
      h('ul', {}, task.text.map(line => h('li', {}, code(line))),
        task.after.map(([from, condition]) => h('li', {}, `After ${tasks[from].name}`, condition && [', if ', code(condition)]))),
    ]);
    graph.select(at);
  }
  const graph = drawGraph('Tasks', tasks.map(task => ({ ...task, role: role(task) })), edges, open, h('span', { class: 'soft' }, 'A dashed link has a condition.'));
  graph.light(at => (tasks[at].runs ? '' : 'off'), () => '', at => sessionOf(tasks[at])?.mapping_name ?? (tasks[at].tasks.length ? counted(tasks[at].tasks.length - 1, 'task') : ''));
  const findings = audit.findings.filter(it => it.workflow === +number);
  return {
    content: [
      heading([path.length ? workflowLink(number) : workflow.name, trail, ' ', verdict(workflow)], `${workflow.worklet ? 'Worklet' : 'Workflow'} in ${workflow.folder} · ${counted(workflow.tasks, 'task')} · ${place(workflow)}`),
      graph.element,
      tasks.length > 0 && detail,
      problems(workflow),
      findings.length > 0 && section('Findings', findingsTable(findings, { page: 15 })),
      section('Sessions', table(workflow.sessions.map(at => audit.sessions[at]), SESSION_COLUMNS.filter(([name]) => name !== 'Workflow'))),
    ],
    shown: () => tasks.length && open(Math.max(0, tasks.findIndex(task => task.kind !== 'Start'))),
  };
}
