import {call} from './api.js';
import {h} from './dom.js';
import {count, exactMoment, length, memory, moment, percent, plural, sentence, sum} from './format.js';
import output from './output.js';
import {controls, mayControl, nodesOf, ranFor, stepsOf} from './steps.js';
import {badge, card, empty, facts, link, meter, pageRows, pager, problem, table} from './ui.js';
import {forecastRest} from './view.js';

const dayMs = 86400e3;

async function load(id, from) {
  const selection = {jobs: [{job: id}]};
  const live = await call('browse', {selection, details: true, offset: from});
  if (live.matched) return {steps: stepsOf(live.page, live.reason_texts), total: live.matched, byState: live.by_state};
  const past = await call('history', {selection, details: true, from: {job: id, step: from}});
  const steps = stepsOf(past);
  return {steps: steps.slice(0, pageRows), total: from + steps.length + (past.next ? 1 : 0)};
}

/** earlierRuns are the run times of the steps like this one that completed in the last month. */
async function earlierRuns({job, name, request}) {
  const page = await call('history', {selection: {users: [job.user], names: [job.name], states: ['STEP_STATE_ENDED']}, since_ms: Date.now() - 30 * dayMs});
  const alike = step => step.state === 'completed' && step.name === name && step.request.cpus_per_task === request.cpus_per_task;
  return page.next ? [] : stepsOf(page).filter(alike).map(step => step.ranS);
}

export default function job(view, id) {
  const {query, session} = view;
  const listing = view.feed(() => load(id, +query.from || 0), 1500, () => query.from);
  const chosen = () => listing.data?.steps.find(step => step.step === +query.step) ?? listing.data?.steps[0];
  const about = (ask, wanted) => async () => {
    const step = chosen();
    return step && wanted(step) ? {id: step.id, answer: await ask(step)} : null;
  };
  const answered = feed => feed.data?.id === chosen().id ? feed.data.answer : undefined;
  const estimate = view.feed(about(async step => (await call('estimates', {selection: {jobs: [step.ref]}, advice: true})).estimates?.[0], step => step.waits),
    5000, () => [chosen()?.id, chosen()?.state, chosen()?.request], forecastRest);
  const earlier = view.feed(about(earlierRuns, step => step.waits && step.job.name), 0, () => chosen()?.id);
  const showOutput = output(view, chosen);

  return () => view.when(listing, ({steps, total, byState}) => {
    const step = chosen();
    if (!step) return empty(`There is no job ${id}`, h('a', {href: link('jobs')}, 'Show all jobs'));
    // Steps on other pages may be in any live state.
    const unseen = total > steps.length && sum(byState?.slice(1, 6)) > 0 ? [true, false].map(user_hold => ({...step, ended: false, waits: true, user_hold})) : [];
    const own = [...steps, ...unseen].filter(step => mayControl(session, step));
    return [
      h('div.toolbar', h('h1', `Job ${id}`, h('span.faint', ` ${step.job.name ?? ''}`)), total === 1 && badge(step.state),
        h('span.push'), own.length > 0 && controls(view, own, [{job: id}], total > 1 ? `all steps of job ${id}` : `job ${id}`)),
      total > 1 && [stepTable(view, steps, step), pager(view, steps.length, total),
        h('div.toolbar', h('h2', `Step ${step.id}`, h('span.faint', ` ${step.name ?? ''}`)), badge(step.state))],
      step.waits ? waiting(step, answered(estimate), estimate.error) : step.why && h('p.callout', sentence(step.why)),
      h('div.columns',
        card('Timeline', timeline(step, answered(estimate))),
        card('Requested and used', resources(step), advice(step, answered(earlier))),
        card('Details', details(step, session))),
      showOutput(step),
    ];
  });
}

function stepTable(view, steps, chosen) {
  const choose = step => event => {
    event.preventDefault();
    view.set({step: step.step});
  };
  return h('div.card.flush.short', table([
    {title: 'Step', cell: step => h('a', {href: step.href, onclick: choose(step), 'aria-current': step === chosen && 'true'}, step.id)},
    {title: 'Name', class: 'name', cell: step => step.name},
    {title: 'State', cell: step => badge(step.state)},
    {title: 'Depends on', class: 'name', cell: step => step.dependency_text},
    {title: 'CPUs', class: 'number', cell: step => count(step.cpus)},
    {title: 'Ran', class: 'number', cell: ranFor},
    {title: 'Where, or why not', class: 'rest', cell: step => step.why || nodesOf(step)},
  ], steps, step => ({key: step.id, class: step === chosen && 'chosen'})));
}

function waiting(step, estimate, error) {
  const when = ms => `${moment(ms)} (in ${length((ms - Date.now()) / 1000)})`;
  const outlook = () => {
    if (estimate.start_ms) return estimate.start_ms - Date.now() < 1000 ? 'It should start now.' : `It should start by ${when(estimate.start_ms)}, if every job runs to its limit.`;
    if (estimate.not_before_ms > Date.now()) return `It starts after ${when(estimate.not_before_ms)}; the queue is too long to see further.`;
    return estimate.not_before_ms ? 'The queue is too long, or too many are asking, for an estimate.' : 'Waiting alone will not start it.';
  };
  return h('section.callout', h('h2', 'Why it waits'),
    (step.why || 'it is about to start').split('; ').map(clause => h('p', clause.endsWith('start now') ? h('strong', sentence(clause)) : sentence(clause))),
    problem(error) || h('p', estimate ? outlook() : h('span.loading', 'Estimating its start…')),
    estimate?.advice?.map(({text}) => h('p', h('strong', `It would start now ${text}.`))),
    h('p', h('a', {href: link('schedule', {cpus: step.cpus, hours: Math.ceil(step.limitS / 36) / 100, class: step.request.class})}, 'See it against the schedule')));
}

function timeline(step, estimate) {
  const now = Date.now(), submitted = +step.job.submitted_ms, started = +step.started_ms, ended = +step.ended_ms;
  const start = started || step.waits && +estimate?.start_ms, deadline = !ended && start && start + 1000 * step.limitS;
  const spans = [
    ['waited', (started || ended || now) - submitted], ['to-wait', !started && start ? start - now : 0],
    ['ran', started ? (ended || now) - started : 0], ['to-run', deadline ? deadline - Math.max(now, start) : 0],
  ];
  const after = (ms, since) => [exactMoment(ms), h('span.faint', ` after ${length((ms - since) / 1000)}`)];
  return [
    h('div.phases', {'aria-hidden': 'true'}, spans.map(([phase, ms]) => ms > 0 && h('span', {class: phase, style: `flex-grow:${ms}`}))),
    facts([
      ['Submitted', exactMoment(submitted)], ['Not before', step.start_after_ms && exactMoment(step.start_after_ms)],
      ['Started', started && after(started, submitted)], ['Should start', !started && start && exactMoment(start)],
      ['Attempt', step.attempt > 1 && step.attempt], ['Ends by', deadline && exactMoment(deadline)],
      ['Ended', ended && after(ended, started || submitted)], ['Exit code', step.ended && step.result.exit_code?.toString()],
    ]),
  ];
}

const cpuSeconds = usage => (+(usage.user_cpu_us ?? 0) + +(usage.system_cpu_us ?? 0)) / 1e6;

function resources(step) {
  const {request} = step, usage = step.ended && step.ranS != null && step.result.usage;
  const mb = sum(step.shares, share => share.memory_mb) || step.tasks * request.memory_per_task_mb || request.min_nodes * request.memory_per_node_mb;
  const gpus = sum(step.shares, share => share.gpus) || step.tasks * request.gpus_per_task || request.min_nodes * request.gpus_per_node;
  const busy = usage && Math.min(cpuSeconds(usage) / (step.ranS * step.cpus) || 0, 1), peak = usage && (usage.peak_memory_kb ?? 0) / 1024;
  return facts([
    ['Time', step.ranS == null ? length(step.limitS) : meter(step.ranS / step.limitS, `${ranFor(step)} of ${length(step.limitS)}`, step.state === 'timeout')],
    ['CPUs', usage ? meter(busy, `${percent(busy)} of ${count(step.cpus)}`) : count(step.cpus)],
    ['Memory', usage && mb ? meter(peak / mb, `${memory(peak)} of ${memory(mb)}`, step.state === 'out of memory') : mb ? memory(mb) : 'its CPUs’ share'],
    ['GPUs', gpus], ['Tasks', step.tasks > 1 && count(step.tasks)],
  ]);
}

/** advice is on a limit that is over twice what would do: half as much again as the run, in round minutes. */
function advice(step, earlier = []) {
  if (step.state === 'timeout') return h('p.advice', 'It ran into its limit: ask for more time.');
  const runs = step.state === 'completed' ? [step.ranS] : step.waits ? earlier : [];
  const longest = Math.max(...runs), round = longest > 3600 ? 1800 : 300, enough = Math.max(Math.ceil(1.5 * longest / round), 1) * round;
  if (!runs.length || 2 * enough > step.limitS) return null;
  const seen = step.ended ? `It took ${length(longest)}` : `The last month had ${plural(runs.length, 'run')} of this name, and the longest took ${length(longest)}`;
  return h('p.advice', `${seen}. A limit of `, h('strong', length(enough)), ` would do, and fits gaps in the schedule that ${length(step.limitS)} does not.`);
}

const parentsOf = condition => condition?.after_job?.job ?? (condition?.all ?? condition?.any)?.of.flatMap(parentsOf) ?? [];

function details(step, session) {
  const {job, request, details: {launch = {}, dependency} = {}} = step, trace = job.traceparent?.split('-')[1];
  const parents = [...new Set([parentsOf(dependency)].flat())].slice(0, 20).map(id => [' ', h('a', {href: link(`jobs/${id}`)}, `job ${id}`)]);
  return facts([
    ['User', job.user], ['Class', request.class], ['Account', request.account], ['QOS', request.qos], ['Reservation', request.reservation],
    ['Priority', step.waits && String(step.user_priority ?? 0)], ['Nodes', nodesOf(step, 12)], ['Requires', request.requirements],
    ['Depends on', (step.dependency_text || parents.length) && [step.dependency_text, parents]],
    ['Job file', job.script_path], ['Directory', launch.directory], ['Comment', step.comment],
    ['Trace', trace && (session.trace_url ? h('a', {href: session.trace_url.replaceAll('{trace}', encodeURIComponent(trace)), target: '_blank'}, trace) : trace)],
  ]);
}
