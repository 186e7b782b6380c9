import {call} from './api.js';
import {h} from './dom.js';
import {count, memory, percent, plural, sum, word} from './format.js';
import {Selection} from './selection.js';
import {ask, badge, box, card, choices, empty, hover, legend, link, meter, pageRows, pager, pictureWidth, searchBox, table} from './ui.js';

const states = ['idle', 'mixed', 'full', 'draining', 'drained', 'down', 'lost'];

async function load(query) {
  const {domains = []} = await call('machines', {search: query.q});
  for (const group of domains) {
    group.nodes = group.names.map((name, i) => ({name, domain: group.domain, state: group.states[i], cpus: group.cpus[i], used: group.used_cpus[i]}));
  }
  const all = domains.flatMap(group => group.nodes);
  const picked = all.filter(node => (!query.state || node.state === query.state) && (!query.domain || node.domain === query.domain));
  const shown = picked.slice(+query.from || 0).slice(0, pageRows);
  const {nodes = []} = shown.length ? await call('nodes', {names: shown.map(node => node.name)}) : {};
  const infos = new Map(nodes.map(info => [info.spec.name, info]));
  return {domains, all, matched: picked.length, rows: shown.map(node => ({...infos.get(node.name), ...node})).filter(row => row.spec)};
}

const columns = [
  {title: 'Node', cell: node => node.name},
  {title: 'Domain', cell: node => node.domain},
  {title: 'State', cell: node => badge(node.state)},
  {title: 'CPUs', cell: node => meter(node.used / node.cpus, `${node.used} of ${node.cpus}`)},
  {title: 'Memory', cell: node => meter(node.used_memory_mb / node.spec.memory_mb, `${memory(node.used_memory_mb)} of ${memory(node.spec.memory_mb)}`)},
  {title: 'GPUs', class: 'number', cell: node => node.spec.gpus && `${node.used_gpus ?? 0} of ${node.spec.gpus}`},
  {title: 'Load', class: 'number', cell: node => (node.load ?? 0).toFixed(1)},
  {title: 'Steps', class: 'number', cell: node => node.steps ? h('a', {href: link('jobs', {q: node.name, state: 'running'})}, node.steps) : 0},
  {title: 'Features', class: 'name', cell: node => node.spec.features?.join(', ')},
  {title: 'Reason', class: 'rest', cell: node => h('span', {title: node.reason}, node.reason)},
];

export default function machines(view) {
  const {query, session} = view;
  const selection = new Selection(view, node => node.name);
  const listing = view.feed(() => load(query), 2500);
  const roll = view.feed(() => call('services'), 10000, () => null);

  function controls(nodes) {
    const names = nodes.map(node => node.name), what = names.length === 1 ? names[0] : plural(names.length, 'node');
    const set = (verb, change) => call('admin', {set_nodes: {names, ...change}}).then(() => `${verb} ${what}`);
    const drain = async () => {
      const reason = await ask({
        question: `Drain ${what}?`, detail: 'Running steps finish, and no more start.', verb: 'Drain', field: {label: 'Reason, which every user sees'},
      });
      return reason && set('drained', {mode: 'NODE_MODE_DRAINED', reason});
    };
    return h('div.buttons',
      h('button', {disabled: !nodes.length, onclick: () => view.act(drain)}, 'Drain…'),
      h('button', {disabled: !nodes.some(node => node.mode), onclick: () => view.act(() => set('resumed', {}))}, 'Resume'));
  }

  const list = ({domains, all, rows, matched}) => {
    const inDomain = all.filter(node => !query.domain || node.domain === query.domain), byState = Map.groupBy(inDomain, node => node.state);
    const present = states.filter(state => byState.has(state) || state === query.state);
    return [
      domains.length > 0 && h('section.card', {key: 'map'}, domains.map(group => domainMap(view, group, all.length)), legend(states.map(state => [state, state]))),
      h('div.toolbar.pinned', {key: 'filters'},
        choices('State', [['', 'All', h('span.count', count(inDomain.length))], ...present.map(state => [state, state, h('span.count', count(byState.get(state)?.length))])],
          query.state ?? '', state => view.set({state, from: ''})),
        searchBox(view, 'Search name, feature, reason'), h('span.push'), session.caller_is_admin && controls(rows.filter(selection.has))),
      rows.length ? h('div.card.flush', table(session.caller_is_admin ? [selection.column(rows), ...columns] : columns, rows,
        node => ({key: node.name, class: selection.has(node) && 'chosen'})))
        : Object.values(query).some(Boolean) ? empty('No nodes match', h('a', {href: link('machines')}, 'Show all nodes'))
          : empty('No node has joined', 'Start ', h('code', 'ballastd node-agent'), ' on a machine.'),
      pager(view, rows.length, matched),
    ];
  };

  return () => [h('h1.unseen', 'Machines'), h('div.beside', h('div.stack', view.when(listing, list)), card('Services', view.when(roll, services)))];
}

function domainMap(view, {domain, nodes}, allNodes) {
  const cell = allNodes > 3000 ? 6 : allNodes > 300 ? 12 : 24, width = pictureWidth() - (innerWidth > 1250 ? 316 : 0), across = Math.floor(width / cell);
  const cells = Map.groupBy(nodes.keys(), i => nodes[i].state), side = cell - Math.ceil(cell / 8);
  const cpus = sum(nodes, node => node.cpus), used = sum(nodes, node => node.used), only = view.query.domain === domain;
  const find = (x, y) => {
    const node = x < across * cell && nodes[Math.floor(y / cell) * across + Math.floor(x / cell)];
    return node && {lines: [h('strong', node.name), `${node.state}, ${node.used} of ${node.cpus} CPUs`], go: () => view.set({q: node.name, state: '', from: ''})};
  };
  return h('div.domain', {key: domain},
    h('div.toolbar', h('h2', h('button.quiet', {'aria-pressed': String(only), title: 'List only this domain', onclick: () => view.set({domain: only ? '' : domain, from: ''})}, domain)),
      h('span.faint', plural(nodes.length, 'node')), h('span.push'), meter(used / cpus, `${percent(used / cpus)} of ${plural(cpus, 'CPU')}`)),
    h('svg', {width, height: Math.ceil(nodes.length / across) * cell, role: 'img', 'aria-label': [...cells].map(([state, list]) => `${list.length} ${state}`).join(', '), ...hover(find)},
      [...cells].map(([state, list]) => h('path', {class: state, d: list.map(i => box(i % across * cell, Math.floor(i / across) * cell, side, side)).join('')}))));
}

function services({instances = []}) {
  const byService = Map.groupBy(instances, instance => instance.service);
  return h('dl.services', ['dispatcher', 'scheduler', 'submit', 'accounting', 'notifier', 'gateway'].map(service => [
    h('dt', service),
    byService.get(service)?.map(({scope, host, pid, role}) => h('dd', h('span', scope && `${scope}: `, host, h('span.faint', ` pid ${pid}`)), role && badge(word(role, 'SERVICE_ROLE_'))))
      ?? h('dd.faint', service === 'gateway' ? 'on login hosts' : badge('no answer')),
  ]));
}
