import {call} from './api.js';
import {h} from './dom.js';
import {count, length, plural, sum} from './format.js';
import {Selection} from './selection.js';
import {controls, mayControl, nodesOf, ranFor, stepsOf} from './steps.js';
import {badge, choices, empty, link, pager, searchBox, table} from './ui.js';

// The numbers are those of StepState.
const groups = [['', 'All', [1, 2, 3, 4, 5, 6]], ['running', 'Running', [3, 4, 5]], ['queued', 'Queued', [1]], ['held', 'Held', [2]], ['ended', 'Ended', [6]]];

const columns = [
  {title: 'Job', order: 'id', downFirst: true, cell: step => h('a', {href: step.href}, step.id)},
  {title: 'Name', order: 'name', class: 'name', cell: step => h('span', {title: step.job.name}, step.job.name, step.name && h('span.faint', ` ${step.name}`))},
  {title: 'User', order: 'user', cell: step => step.job.user},
  {title: 'State', order: 'state', cell: step => badge(step.state)},
  {title: 'Class', order: 'class', cell: step => step.request.class},
  {title: 'CPUs', order: 'cpus', class: 'number', cell: step => count(step.cpus)},
  {title: 'Ran', order: 'run_time', class: 'number', cell: ranFor},
  {title: 'Limit', order: 'wall_limit', class: 'number', cell: step => length(step.limitS)},
  {title: 'Priority', order: 'user_priority', class: 'number', cell: step => step.user_priority ?? 0},
  {title: 'Where, or why not', class: 'rest', cell: step => h('span', {title: step.why || null}, step.why || nodesOf(step))},
];

export default function jobs(view) {
  const {query, session} = view;
  const selection = new Selection(view, step => step.id);
  const order = () => columns.find(column => column.order && column.order === query.sort) ?? columns[0];
  const descending = () => query.dir ? query.dir === 'down' : true;
  const listing = view.feed(async () => {
    const answer = await call('browse', {
      selection: {mine: Boolean(query.mine), states: groups.find(([name]) => name === query.state)?.[2]},
      search: query.q, offset: +query.from || 0, descending: descending(),
      order: order() === columns[0] ? 0 : `STEP_ORDER_${order().order.toUpperCase()}`,
    });
    return {...answer, steps: stepsOf(answer.page, answer.reason_texts)};
  }, 1500);

  const sortable = column => {
    if (!column.order) return column;
    const current = column === order(), down = current ? !descending() : column.downFirst || column.class === 'number';
    return {
      ...column, sort: current && (descending() ? 'descending' : 'ascending'),
      heading: h('button', {onclick: () => view.set({sort: column.order, dir: down ? 'down' : 'up', from: ''})}, column.title),
    };
  };

  function nothing() {
    const [, id] = query.q?.trim().match(/^(\d+)([._]\d+)?$/) ?? [];
    if (id) return empty('No such job in this list', h('a', {href: link(`jobs/${id}`)}, `Look job ${id} up in the history`));
    if (query.q || query.state || query.mine || query.from) return empty('No jobs match', h('a', {href: link('jobs')}, 'Show all jobs'));
    return empty('No jobs are queued or running', h('a', {href: link('submit')}, 'Submit one here'), ', or with ', h('code', 'ballast submit'), '.');
  }

  return () => {
    const steps = listing.data?.steps ?? [], own = steps.filter(step => mayControl(session, step)), ticked = own.filter(selection.has);
    const counted = groups.map(([name, title, states]) => [name, title, h('span.count', count(sum(states, state => listing.data?.by_state[state])))]);
    return [
      h('h1.unseen', 'Jobs'),
      h('div.toolbar.pinned',
        choices('State', counted, query.state ?? '', state => view.set({state, from: ''})),
        searchBox(view, 'Search id, name, user, node'),
        h('label.check', h('input', {type: 'checkbox', checked: Boolean(query.mine), onchange: event => view.set({mine: event.target.checked && '1', from: ''})}), 'Only mine'),
        h('span.push.faint', ticked.length > 0 && `${ticked.length} selected`),
        controls(view, ticked, ticked.map(step => step.ref), ticked.length === 1 ? `step ${ticked[0].id}` : plural(ticked.length, 'step'))),
      view.when(listing, ({matched = 0}) => [
        steps.length ? h('div.card.flush', table([selection.column(own), ...columns.map(sortable)], steps,
          step => ({key: step.id, class: selection.has(step) && !step.ended && 'chosen'}))) : nothing(),
        pager(view, steps.length, matched),
      ]),
    ];
  };
}
