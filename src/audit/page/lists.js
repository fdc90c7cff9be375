// The overview, the lists, and search.

const DATASETS = [...audit.tables, ...audit.files];
const RULES = new Map(audit.rules.map(rule => [rule.code, rule]));
for (const list of [audit.mappings, audit.workflows]) list.forEach((it, at) => (it.number = at));

const names = numbers => numbers.map(number => audit.mappings[number].name).join(' ');
const mappingsColumn = (title, of, most) => [title, it => names(of(it)), it => some(of(it), mappingLink, most)];
const sessionMapping = it => (it.mapping === null ? it.mapping_name : mappingLink(it.mapping));
const filtered = (list, filter, text) => link(`${list}/${encodeURIComponent(filter)}`, text ?? filter);
const STATUS = ['Status', it => (it.runnable ? 'runs' : `blocked ${causes(it)}`), it => [verdict(it), !it.runnable && small(causes(it))]];
const MAPPING_COLUMNS = [
  ['Mapping', it => `${it.name} ${it.folder}`, it => [mappingLink(it.number), small(it.folder)]],
  STATUS,
  ['Sources', it => it.sources],
  ['Transformations', it => it.transformations],
  ['Targets', it => it.targets],
  ['Complexity', it => it.complexity],
  ['Band', it => it.band],
  ['Wave', it => it.wave],
];
const WORKFLOW_COLUMNS = [
  ['Workflow', it => `${it.name} ${it.folder}`, it => [workflowLink(it.number), small(it.folder, it.worklet && ' · worklet')]],
  STATUS,
  ['Tasks', it => it.tasks],
  ['Sessions', it => it.sessions.length],
  ['Wave', it => it.wave],
];
const SESSION_COLUMNS = [
  ['Session', it => `${it.name} ${it.folder}`, it => [it.name, small(it.folder)]],
  ['Workflow', it => audit.workflows[it.workflow]?.name ?? '', it => it.workflow !== null && workflowLink(it.workflow)],
  ['Mapping', it => it.mapping_name, sessionMapping],
  STATUS,
];
const DATASET_COLUMNS = [
  ['Name', it => it.name],
  ['Where', it => it.locations.join(' '), it => some(it.locations, String, 2)],
  mappingsColumn('Written by', it => it.written_by, 2),
  mappingsColumn('Read by', it => it.read_by, 2),
];
const COMMAND_COLUMNS = [
  ['Task', it => `${it.owner} ${it.folder}`, it => [it.workflow === null ? it.owner : link(`workflow/${it.workflow}`, it.owner), small(it.folder)]],
  ['Command', it => it.command, it => code(it.command)],
];
const CONNECTION_COLUMNS = [['Connection', it => it.name], ['Kind', it => it.kind], ['Mappings', it => it.mappings.length], mappingsColumn('Used by', it => it.mappings)];
const blockerColumns = () => [
  ['Cause', it => it.code, it => filtered(it.mappings ? 'mappings' : it.sessions ? 'sessions' : 'workflows', it.code)],
  ['Mappings', it => it.mappings],
  ['Sessions', it => it.sessions],
  ['Workflows', it => it.workflows],
];

function findingsTable(findings, options) {
  const target = it => (it.mapping !== null ? `mapping/${it.mapping}/${encodeURIComponent(it.instance)}` : it.workflow !== null && `workflow/${it.workflow}`);
  const where = it => h('span', { class: 'where' }, target(it) ? link(target(it), it.object) : it.object, small(it.instance));
  return table(findings, [
    ['Severity', it => it.severity, it => tag(it.severity, it.severity)],
    ['Rule', it => it.code, it => link(`rule/${it.code}`, RULES.get(it.code).title)],
    ['Where', it => `${it.object} ${it.instance} ${it.folder}`, where],
    ['Finding', it => it.message, it => [some(it.message.split('; '), String, 3), small(place(it))]],
  ], options);
}

function overview() {
  const share = list => {
    const runs = list.filter(it => it.runnable).length;
    return [bar(runs, list.length, 'good'), small(`${figure(runs)} can run today`)];
  };
  const card = (target, number, label, ...rest) => h('a', { class: 'card', href: `#${target}` }, label, h('b', {}, figure(number)), rest);
  const workflows = audit.workflows.filter(it => !it.worklet);
  const severe = audit.findings.filter(it => it.severity === 'high').length;
  const rules = audit.rules.filter(it => it.findings);
  const mostFindings = Math.max(...rules.map(it => it.findings));
  const bands = ['simple', 'medium', 'complex', 'very complex'].map(band => [band, audit.mappings.filter(it => it.band === band).length]);
  return [
    heading('Overview', `${counted(audit.exports, 'export')} in ${counted(audit.folders.length, 'folder')}. “Can run today” means that offcenter runs it as it is, once its files and connections are bound.`),
    audit.unreadable.length > 0 && section('Exports that could not be read', table(audit.unreadable, [['Place', it => it.place], ['Cause', it => it.message]], { page: 5 })),
    h('div', { class: 'cards' },
      card('mappings', audit.mappings.length, 'Mappings', share(audit.mappings)),
      card('sessions', audit.sessions.length, 'Sessions', share(audit.sessions)),
      card('workflows', workflows.length, 'Workflows', share(workflows)),
      card('findings', audit.findings.length, 'Findings', small(`${figure(severe)} of high severity`)),
      card('tables', audit.tables.length, 'Tables', small(`and ${counted(audit.files.length, 'file')}`)),
      card('order', audit.order.length, 'Migration waves', small(`${counted(audit.duplicates.length, 'group')} of duplicates`))),
    h('div', { class: 'pair' },
      section('Findings', table(rules, [
        ['Rule', it => it.title, it => link(`rule/${it.code}`, it.title)],
        ['Severity', it => it.severity, it => tag(it.severity, it.severity)],
        ['', () => '', it => bar(it.findings, mostFindings, it.severity)],
        ['Count', it => it.findings],
      ], { page: 15 })),
      section('What blocks the rest', table(audit.blockers, blockerColumns(), { page: 9 })),
      section('Complexity', table(bands, [['Band', it => it[0]], ['', () => '', it => bar(it[1], audit.mappings.length)], ['Mappings', it => it[1]]]), small(audit.complexity_formula)),
      section('Most complex mappings', table([...audit.mappings].sort((a, b) => b.complexity - a.complexity).slice(0, 5), [MAPPING_COLUMNS[0], MAPPING_COLUMNS[5]]))),
  ];
}

// Each is [label, count, lead, content]. `content` takes the filter to start with.
const listOf = (label, rows, lead, columns) => [label, rows.length, lead, filter => table(rows, columns, { filter })];
const LISTS = {
  findings: ['Findings', audit.findings.length, 'Logic that can lose or change data, or that a rewrite would get wrong. Each rule’s page has its remedy.', filter => findingsTable(audit.findings, { filter })],
  blockers: listOf('Blockers', audit.blockers, 'Why objects cannot run yet, ranked by the mappings that each cause blocks.', [
    ...blockerColumns().toSpliced(2, 0, ['Only cause of', it => it.only_cause_of]),
    ['Example and remedy', it => it.example, it => [it.example, small(it.remedy)]],
  ]),
  order: listOf('Migration order', audit.order, 'A mapping comes after those that write the tables and files that it reads. Those that read one another’s output move together.', [
    ['Wave', it => it.wave],
    ['Count', it => it.mappings.length],
    ['Complexity', it => it.mappings.reduce((sum, at) => sum + audit.mappings[at].complexity, 0)],
    mappingsColumn('Mappings', it => it.mappings, 12),
    ['Move together', it => names(it.cycles.flat()), it => it.cycles.map(cycle => h('p', {}, some(cycle, mappingLink)))],
  ]),
  duplicates: listOf('Duplicates', audit.duplicates, 'Mappings with the same ports, expressions and links, whatever their names. One rewrite can serve each group.', [
    ['Copies', it => it.mappings.length],
    ['Tables and files', it => (it.same_data ? 'the same' : 'differ')],
    ['Mappings', it => names(it.mappings), it => some(it.mappings, at => [mappingLink(at), h('span', { class: 'soft' }, ` in ${audit.mappings[at].folder}`)], 8)],
  ]),
  unused: listOf('Unused', audit.unused, 'Nothing in these exports uses them.', [
    ['Kind', it => it.kind], ['Name', it => `${it.name} ${it.folder}`, it => [it.name, small(it.folder)]], ['Reason', it => it.reason], ['Place', it => it.place, it => small(place(it))],
  ]),
  folders: listOf('Folders', audit.folders, '', [
    ['Folder', it => it.name, it => filtered('mappings', it.name)], ['Workflows', it => it.workflows], ['Sessions', it => it.sessions], ['Mappings', it => it.mappings],
    ['That run', it => it.runnable_mappings], ['Complexity', it => it.complexity], ['Findings', it => it.findings],
  ]),
  workflows: listOf('Workflows', audit.workflows, 'With the worklets that no workflow runs.', WORKFLOW_COLUMNS),
  sessions: listOf('Sessions', audit.sessions, 'A reusable session is listed once for each task that runs it.', SESSION_COLUMNS),
  mappings: listOf('Mappings', audit.mappings, `Complexity is ${audit.complexity_formula}`, MAPPING_COLUMNS),
  tables: listOf('Tables', audit.tables, 'Those of sources, targets and lookups, and those that only SQL names.', DATASET_COLUMNS),
  files: listOf('Files', audit.files, '', DATASET_COLUMNS),
  connections: listOf('Connections', audit.connections, '', CONNECTION_COLUMNS),
  commands: listOf('Shell commands', audit.commands, 'Passwords are masked.', COMMAND_COLUMNS),
};

function ruleView(name) {
  const rule = RULES.get(name);
  return [
    heading([rule.title, ' ', tag(rule.severity, rule.severity)], code(rule.code)),
    section('', h('p', {}, rule.doc), h('b', {}, 'Remedy. '), rule.remedy),
    section('', findingsTable(audit.findings.filter(it => it.code === name))),
  ];
}

// Only the mappings whose text holds the words are parsed, and only until there is enough to show.
const MOST_HITS = 200;
function insideMappings(text, holds) {
  const spelled = JSON.stringify(text).slice(1, -1).replaceAll('<', '\\u003c');
  const [pattern, hits] = [new RegExp(spelled.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i'), []];
  for (let number = 0; number < audit.mappings.length && hits.length < MOST_HITS; number++) {
    if (!pattern.test(document.getElementById(`data-mapping-${number}`).textContent)) continue;
    const before = hits.length;
    for (const { name: node, ports, settings } of data(`mapping-${number}`).nodes) {
      if (holds(node)) hits.push({ number, node, port: '', text: '' });
      for (const [, text] of settings) if (holds(text)) hits.push({ number, node, port: '', text });
      for (const [port, , role, text] of ports) if (holds(text) || (role && role !== 'in' && holds(port))) hits.push({ number, node, port, text });
    }
    if (hits.length === before) {
      const node = data(`mapping-${number}`).nodes.find(node => node.ports.some(([port]) => holds(port)));
      if (node) hits.push({ number, node: node.name, port: node.ports.find(([port]) => holds(port))[0], text: '' });
    }
  }
  return hits;
}

function searchView(text) {
  const holds = value => value.toLowerCase().includes(text.toLowerCase());
  const found = (title, rows, show) => rows.length > 0 && section(`${title} (${figure(rows.length)})`, show(rows));
  const among = (title, rows, columns) => found(title, rows.filter(it => holds(it.name ?? it.command)), rows => table(rows, columns, { page: 10 }));
  const hits = insideMappings(text, holds);
  const target = it => ['mapping', it.number, it.node, it.port].map(encodeURIComponent).join('/');
  const results = [
    among('Mappings', audit.mappings, MAPPING_COLUMNS),
    among('Workflows', audit.workflows, WORKFLOW_COLUMNS),
    among('Sessions', audit.sessions, SESSION_COLUMNS),
    among('Tables and files', DATASETS, DATASET_COLUMNS),
    among('Connections', audit.connections, CONNECTION_COLUMNS),
    among('Shell commands', audit.commands, COMMAND_COLUMNS),
    found(hits.length < MOST_HITS ? 'Inside mappings' : 'Inside mappings, the first', hits, rows => table(rows, [
      ['Where', it => `${it.node}.${it.port}`, it => link(target(it), it.node, it.port && `.${it.port}`)],
      ['Mapping', it => audit.mappings[it.number].name],
      ['Text', it => it.text, it => code(clipped(it.text, 300))],
    ], { page: 25 })),
    found('Findings', audit.findings.filter(it => holds(it.message) || holds(it.code)), rows => findingsTable(rows, { page: 10 })),
  ];
  return [heading(`Search: ${text}`, !results.some(Boolean) && 'Nothing matches.'), results];
}
