// The address after # says what is shown, so that links and the browser's history work.

const [main, nav, search] = ['main', 'nav', '#search'].map(selector => document.querySelector(selector));
let view, typing;

function viewOf(name, parts) {
  if (name === 'mapping' && audit.mappings[parts[0]]) return mappingView(...parts);
  if (name === 'workflow' && audit.workflows[parts[0]]) return workflowView(...parts);
  if (name === 'rule' && RULES.has(parts[0])) return { content: ruleView(parts[0]) };
  if (name === 'search' && parts[0]) return { content: searchView(parts[0]) };
  if (!Object.hasOwn(LISTS, name)) return { content: overview() };
  const [label, , lead, content] = LISTS[name];
  return { content: [heading(label, lead), section('', content(parts[0]))] };
}

function show() {
  clearTimeout(typing);
  const [name, ...parts] = location.hash.slice(1).split('/').map(decodeURIComponent);
  view = viewOf(name, parts);
  main.replaceChildren();
  fill(main, {}, view.content).scrollTop = 0;
  view.shown?.();
  const current = `#${{ mapping: 'mappings', workflow: 'workflows', rule: 'findings', '': 'overview' }[name] ?? name}`;
  for (const it of nav.querySelectorAll('a')) it.hash === current ? it.setAttribute('aria-current', 'page') : it.removeAttribute('aria-current');
  if (name !== 'search') (search.value = ''), main.focus();
  else if (document.activeElement !== search) search.value = parts[0] ?? '';
}

function find() {
  // A search takes one place in the history, however many keys it took.
  history[location.hash.startsWith('#search') ? 'replaceState' : 'pushState'](null, '', `#search/${encodeURIComponent(search.value.trim())}`);
  show();
}

fill(nav, {}, [
  link('overview', 'Overview'),
  Object.entries(LISTS).map(([name, [label, count]]) => [name === 'folders' && h('hr', {}), link(name, label, h('span', {}, figure(count)))]),
]);
search.addEventListener('input', () => (clearTimeout(typing), (typing = setTimeout(find, 120))));
search.form.addEventListener('submit', event => (event.preventDefault(), find(), main.querySelector('tbody a')?.focus()));
addEventListener('keydown', event => {
  if (event.key === '/' && !event.target.matches('input')) event.preventDefault(), search.select(), search.focus();
  if (event.key === 'Escape') view.escape?.();
});
addEventListener('hashchange', show);
show();
