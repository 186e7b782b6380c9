import {call} from './api.js';
import {h} from './dom.js';
import {count, length, moment, plural} from './format.js';
import {describe, kinds, picture, stepLink} from './picture.js';
import {card, choices, empty, legend, table} from './ui.js';
import {forecastRest} from './view.js';

const spans = [['3', '3 hours'], ['12', '12 hours'], ['', 'Day'], ['72', '3 days'], ['168', 'Week']];
const listed = 12;

export default function schedule(view) {
  const {query} = view;
  const plan = view.feed(() => call('schedule', {span_s: 3600 * (+query.span || 24), first_node: +query.first || 0, nodes: +query.nodes || 0}),
    3000, () => [query.span, query.first, query.nodes]);
  // Windows cost a forecast, so they are asked for once there is a picture.
  const room = view.feed(async () => plan.data?.nodes ? (await call('windows', {request: {class: query.class?.trim()}})).windows ?? [] : undefined,
    5000, () => [query.class, Boolean(plan.data?.nodes)], forecastRest);
  const number = (name, usual, props) => h('input', {type: 'number', name, value: query[name] ?? String(usual), oninput: event => view.set({[name]: event.target.value}), ...props});

  return () => [h('h1.unseen', 'Schedule'), view.when(plan, data => {
    if (!data.nodes) return empty('No node has joined', 'The schedule shows nodes against time.');
    const job = {cpus: +(query.cpus ?? 1), seconds: Math.round(3600 * (query.hours ?? 6))};
    const upcoming = (data.items ?? []).filter(item => !['BLOCK_KIND_RUNNING', 'BLOCK_KIND_GAP', 'BLOCK_KIND_OUT_OF_SERVICE'].includes(item.kind))
      .sort((a, b) => a.start_ms - b.start_ms);
    return [
      h('section.card.ask', {key: 'ask'},
        h('div.toolbar', h('strong', 'Would a job start now'), h('label', 'with ', number('cpus', 1, {min: 1}), ' CPUs'),
          h('label', 'for ', number('hours', 6, {min: 0, step: 'any'}), ' hours'),
          h('label', 'in class ', h('input', {placeholder: 'default', value: query.class ?? '', oninput: event => view.set({class: event.target.value}, 400)}), '?')),
        h('div', {role: 'status'}, room.error?.cause === 'ERROR_CODE_LIMIT'
          ? h('div.verdict.faint', 'The cluster is too busy to say just now, and will be asked again. The picture shows the gaps.')
          : view.when(room, windows => job.cpus > 0 && job.seconds > 0 && verdict(job, windows, upcoming)))),
      h('section.card', {key: 'picture'},
        h('div.toolbar', choices('Time shown', spans, query.span ?? '', span => view.set({span})),
          query.nodes && h('button', {onclick: () => view.set({first: '', nodes: ''})}, `Show all ${count(data.nodes)} nodes`),
          h('span.push'), legend(key(data.rows ?? []))),
        data.silent_domains && h('p.problem', `No scheduler answered for ${data.silent_domains.join(', ')}, so the reserved starts and gaps there are missing.`),
        picture(data, job.seconds, row => view.set({first: row.first_node ?? 0, nodes: row.nodes}))),
      h('div.columns',
        room.data && card('Room now', room.data.length ? table([
          {title: 'Domain', cell: window => window.domain},
          {title: 'CPUs', class: 'number', cell: window => count(window.tasks)},
          {title: 'Nodes', class: 'number', cell: window => count(window.nodes)},
          {title: 'For up to', class: 'rest', cell: window => window.length_s ? length(window.length_s) : 'any time'},
        ], room.data.slice(0, listed)) : h('p.faint', 'Nothing could start now.')),
        card('Coming up', upcoming.length ? table([
          {title: 'From', cell: item => moment(Math.max(item.start_ms, data.now_ms))},
          {title: 'Until', cell: item => item.end_ms && moment(item.end_ms)},
          {title: 'What', class: 'rest', cell: item => item.step ? h('a', {href: stepLink(item)}, describe(item)) : describe(item)},
        ], upcoming.slice(0, listed)) : h('p.faint', 'No nodes are reserved or closed in this time.'))),
    ];
  })];
}

/** key names the kinds of block that are in the picture. */
function key(rows) {
  const blocks = rows.flatMap(row => row.blocks ?? []);
  return Object.entries(kinds).reverse().flatMap(([kind, {css, title}]) => [
    blocks.some(block => block.kind === kind && block.mine) && [`${css} mine`, `${title}, yours`],
    blocks.some(block => block.kind === kind && !block.mine) && [css, title],
  ]).filter(Boolean);
}

function verdict({cpus, seconds}, windows, upcoming) {
  const lasts = window => +window.length_s || Infinity;
  const longest = Math.max(0, ...windows.filter(window => window.tasks >= cpus).map(lasts));
  const widest = Math.max(0, ...windows.filter(window => lasts(window) >= seconds).map(window => window.tasks));
  const next = upcoming.find(item => Math.abs(item.start_ms - Date.now() - 1000 * longest) < 120e3);
  const room = longest === Infinity ? 'for any length of time' : `for up to ${length(longest)}${next ? `: ${describe(next)} has the nodes from ${moment(next.start_ms)}` : ''}`;
  const fits = longest >= seconds;
  return h('div.verdict', {class: fits ? 'good' : 'bad'}, h('strong', fits ? 'Yes. ' : 'No. '),
    longest ? `There is room for ${plural(cpus, 'CPU')} ${fits ? '' : 'only '}${room}.` : `There is no room for ${plural(cpus, 'CPU')} now.`,
    !fits && widest > 0 && ` For ${length(seconds)} it could have ${plural(widest, 'CPU')}.`);
}
